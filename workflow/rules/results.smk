rule evaluate:
    """Write the metrics with confidence intervals, the other tables and summary.json."""
    input:
        ingest=ancient(adapter.make_jobs_input("ingest", needed_by="evaluate")),
        describe=ancient(adapter.make_jobs_input("describe", needed_by="evaluate")),
        fit=ancient(adapter.make_jobs_input("fit", needed_by="evaluate")),
        score=ancient(adapter.make_jobs_input("score", needed_by="evaluate")),
        final=ancient(adapter.make_jobs_input("final", needed_by="evaluate")),
        cohort=ancient(adapter.make_jobs_input("cohort", needed_by="evaluate")),
        permute=ancient(adapter.make_jobs_input("permute", needed_by="evaluate")),
        curve=ancient(adapter.make_jobs_input("curve", needed_by="evaluate")),
        transfer=ancient(adapter.make_jobs_input("transfer", needed_by="evaluate")),
    output:
        directory(adapter.get_job_directory("evaluate")),
    log:
        adapter.get_error_log("evaluate"),
    conda:
        "../../envs/foldwise.yaml"
    resources:
        mem_mb=adapter.make_memory_function("evaluate"),
        runtime=adapter.make_runtime_function("evaluate"),
    params:
        settings=adapter.make_settings_param("evaluate"),
        command=adapter.make_command_param("evaluate"),
    shell:
        JOB


rule report:
    """Write the report, the supplement and their figures."""
    input:
        evaluate=ancient(adapter.make_jobs_input("evaluate", needed_by="report")),
        biomarkers=ancient(adapter.make_jobs_input("biomarkers", needed_by="report")),
    output:
        directory(adapter.get_job_directory("report")),
    log:
        adapter.get_error_log("report"),
    localrule: True
    conda:
        "../../envs/foldwise.yaml"
    resources:
        mem_mb=adapter.make_memory_function("report"),
        runtime=adapter.make_runtime_function("report"),
    params:
        settings=adapter.make_settings_param("report"),
        command=adapter.make_command_param("report"),
    shell:
        JOB
