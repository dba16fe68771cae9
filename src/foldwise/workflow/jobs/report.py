"""Write the report, the supplement and their figures."""

from foldwise.core.archive import read_archive
from foldwise.report.page import write_report
from foldwise.workflow.runner import paths
from foldwise.workflow.runner.job import Job


def run(job: Job) -> None:
    results = read_archive(job.get_input("evaluate") / paths.JOB_ARCHIVE)
    tables = results["tables"]
    for directory in job.inputs["biomarkers"]:
        tables |= read_archive(directory / paths.JOB_ARCHIVE)
    write_report(results["summary"], tables, job.prepare_result_path)
