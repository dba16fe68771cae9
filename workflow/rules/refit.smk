rule permute:
    """Compute one fold of the permutation test."""
    input:
        training=ancient(adapter.make_training_input("permute")),
        held_out=ancient(adapter.make_test_input("permute")),
    output:
        directory(adapter.get_job_directory("permute-{round}-{fold}")),
    log:
        adapter.get_error_log("permute-{round}-{fold}"),
    conda:
        "../../envs/foldwise.yaml"
    resources:
        mem_mb=adapter.make_memory_function("permute"),
        runtime=adapter.make_runtime_function("permute"),
    params:
        settings=adapter.make_settings_param("permute"),
        command=adapter.make_command_param("permute"),
    shell:
        JOB


rule curve:
    """Compute one fold of the learning curve."""
    input:
        training=ancient(adapter.make_training_input("curve")),
        held_out=ancient(adapter.make_test_input("curve")),
    output:
        directory(adapter.get_job_directory("curve-{round}-{fold}")),
    log:
        adapter.get_error_log("curve-{round}-{fold}"),
    conda:
        "../../envs/foldwise.yaml"
    resources:
        mem_mb=adapter.make_memory_function("curve"),
        runtime=adapter.make_runtime_function("curve"),
    params:
        settings=adapter.make_settings_param("curve"),
        command=adapter.make_command_param("curve"),
    shell:
        JOB


rule transfer:
    """Train on one block, such as a site, and test on each of the others."""
    input:
        training=ancient(adapter.make_training_input("transfer")),
        held_out=ancient(adapter.make_test_input("transfer")),
    output:
        directory(adapter.get_job_directory("transfer-{round}-{fold}")),
    log:
        adapter.get_error_log("transfer-{round}-{fold}"),
    conda:
        "../../envs/foldwise.yaml"
    resources:
        mem_mb=adapter.make_memory_function("transfer"),
        runtime=adapter.make_runtime_function("transfer"),
    params:
        settings=adapter.make_settings_param("transfer"),
        command=adapter.make_command_param("transfer"),
    shell:
        JOB
