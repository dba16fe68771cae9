rule fit:
    """Preprocess, tune and fit one outer fold, on every block except its test block."""
    input:
        training=ancient(adapter.make_training_input("fit")),
    output:
        directory(adapter.get_job_directory("fit-{round}-{fold}")),
    log:
        adapter.get_error_log("fit-{round}-{fold}"),
    conda:
        "../../envs/foldwise.yaml"
    threads: adapter.make_threads_function("fit", workflow)
    resources:
        mem_mb=adapter.make_memory_function("fit"),
        runtime=adapter.make_runtime_function("fit"),
    params:
        settings=adapter.make_settings_param("fit"),
        command=adapter.make_command_param("fit"),
    shell:
        JOB


rule score:
    """Predict each test block of one repeat with the saved model of its fold."""
    input:
        fits=ancient(adapter.get_repeat_fits),
        held_out=ancient(adapter.get_repeat_blocks),
    output:
        directory(adapter.get_job_directory("score-{round}")),
    log:
        adapter.get_error_log("score-{round}"),
    localrule: True
    conda:
        "../../envs/foldwise.yaml"
    resources:
        mem_mb=adapter.make_memory_function("score"),
        runtime=adapter.make_runtime_function("score"),
    params:
        settings=adapter.make_settings_param("score"),
        command=adapter.make_command_param("score"),
    shell:
        JOB


rule final:
    """Fit the final model on all samples, with the same procedure as each outer fold."""
    input:
        training=ancient(adapter.get_all_blocks),
    output:
        directory(adapter.get_job_directory("final")),
    log:
        adapter.get_error_log("final"),
    priority: 2
    conda:
        "../../envs/foldwise.yaml"
    threads: adapter.make_threads_function("final", workflow)
    resources:
        mem_mb=adapter.make_memory_function("final"),
        runtime=adapter.make_runtime_function("final"),
    params:
        settings=adapter.make_settings_param("final"),
        command=adapter.make_command_param("final"),
    shell:
        JOB


rule cohort:
    """Score an external cohort with the final model."""
    input:
        final=ancient(adapter.make_jobs_input("final", needed_by="cohort")),
        ingest=ancient(adapter.make_jobs_input("ingest", needed_by="cohort")),
        files=ancient(adapter.get_study_files),
    output:
        directory(adapter.get_job_directory("cohort-{name}")),
    log:
        adapter.get_error_log("cohort-{name}"),
    priority: 1
    conda:
        "../../envs/foldwise.yaml"
    resources:
        mem_mb=adapter.make_memory_function("cohort"),
        runtime=adapter.make_runtime_function("cohort"),
    params:
        settings=adapter.make_settings_param("cohort"),
        command=adapter.make_command_param("cohort"),
    shell:
        JOB
