"""Replace the previous results with the new ones, then delete superseded job directories."""

import json

from foldwise.workflow.runner import paths, publishing
from foldwise.workflow.runner.job import Job
from foldwise.workflow.runner.plan import PLANNED_RULES, Plan
from foldwise.workflow.runner.settings import EvaluateSettings


def run(job: Job) -> None:
    plan, key = Plan.read(job.get_input("plan")), job.wildcards["key"]
    files = EvaluateSettings(**json.loads(plan.settings["evaluate"])).checksums
    checksums = [checksum for _, checksum in files]
    study = {"source": plan.source, "settings": plan.study, "checksums": checksums}
    publishing.publish_results(
        job.output_directory, job.inputs["jobs"], key, plan.keys["report"], study
    )
    current_directories = plan.list_directories("blocks", *PLANNED_RULES)
    current_directories += [
        paths.format_job_directory(rule, key) for rule in ("request", "split", "publish")
    ]
    publishing.prune_job_directories(
        job.output_directory,
        [job.output_directory / directory for directory in current_directories],
    )
