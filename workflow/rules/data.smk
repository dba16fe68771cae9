rule ingest:
    """Read, join and validate the input files. Nothing is fitted across samples."""
    input:
        files=adapter.get_data_files,
    output:
        directory(adapter.get_job_directory("ingest")),
    log:
        adapter.get_error_log("ingest"),
    conda:
        "../../envs/foldwise.yaml"
    resources:
        mem_mb=adapter.make_memory_function("ingest"),
        runtime=adapter.make_runtime_function("ingest"),
    params:
        settings=adapter.make_settings_param("ingest"),
        command=adapter.make_command_param("ingest"),
    shell:
        JOB


checkpoint split:
    """Run the preflight checks, write each fold's samples as a block, and plan the jobs."""
    input:
        ingest=adapter.make_directory_input("ingest"),
        files=adapter.get_study_files,
    output:
        directory(adapter.get_job_directory("split")),
    log:
        adapter.get_error_log("split"),
    conda:
        "../../envs/foldwise.yaml"
    resources:
        mem_mb=adapter.make_memory_function("split"),
        runtime=adapter.make_runtime_function("split"),
    params:
        settings=adapter.make_settings_param("split"),
        command=adapter.make_command_param("split"),
    shell:
        JOB


rule describe:
    """Test each feature's association with the outcome. No model uses the result."""
    input:
        ingest=ancient(adapter.make_jobs_input("ingest", needed_by="describe")),
    output:
        directory(adapter.get_job_directory("describe")),
    log:
        adapter.get_error_log("describe"),
    priority: 1
    conda:
        "../../envs/foldwise.yaml"
    resources:
        mem_mb=adapter.make_memory_function("describe"),
        runtime=adapter.make_runtime_function("describe"),
    params:
        settings=adapter.make_settings_param("describe"),
        command=adapter.make_command_param("describe"),
    shell:
        JOB


rule biomarkers:
    """Give each feature a q-value for signal beyond the others. No model uses the result."""
    input:
        ingest=ancient(adapter.make_jobs_input("ingest", needed_by="biomarkers")),
    output:
        directory(adapter.get_job_directory("biomarkers")),
    log:
        adapter.get_error_log("biomarkers"),
    priority: 1
    conda:
        "../../envs/foldwise.yaml"
    resources:
        mem_mb=adapter.make_memory_function("biomarkers"),
        runtime=adapter.make_runtime_function("biomarkers"),
    params:
        settings=adapter.make_settings_param("biomarkers"),
        command=adapter.make_command_param("biomarkers"),
    shell:
        JOB
