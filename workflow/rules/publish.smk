rule publish:
    """Replace the previous result files, then delete superseded job directories."""
    input:
        plan=adapter.get_job_directory("split"),
        jobs=lambda wildcards: adapter.list_job_directories(
            checkpoints.split.get(**wildcards).output[0]
        ),
    output:
        directory(adapter.get_job_directory("publish")),
    log:
        adapter.get_error_log("publish"),
    localrule: True
    conda:
        "../../envs/foldwise.yaml"
    params:
        settings=adapter.make_settings_param("publish"),
        command=adapter.make_command_param("publish"),
    shell:
        JOB


adapter.resolve_output_directory(rules.publish.output[0])


# The next two rules declare the result files and run no command. If those files were outputs of
# `publish`, Snakemake would delete or restore them individually when that job fails.
rule readable_result:
    """Declare an HTML report, the summary, a table or a figure as an output."""
    input:
        adapter.get_result_inputs,
    output:
        report(update(adapter.get_path("{result}")), category="Results"),
    wildcard_constraints:
        result=paths.READABLE_RESULT,


rule binary_result:
    """Declare dataset.h5ad or a model file as an output."""
    input:
        adapter.get_result_inputs,
    output:
        update(adapter.get_path("{result}")),
    wildcard_constraints:
        result=paths.BINARY_RESULT,


if adapter.is_outdated():

    rule request:
        """Write an input newer than every result, so that Snakemake treats them as outdated."""
        input:
            adapter.get_rerun_trigger,
        output:
            touch(adapter.get_job_directory("request")),
