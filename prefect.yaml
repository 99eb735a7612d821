# The deployments. `skytally up`, or `prefect deploy --all`, registers them.
name: skytally

pull:
  - skytally.pipeline.workspace.enter_project: {}

deployments:
  - name: nightly
    entrypoint: flows/pipelines.py:recognition
    work_pool: {name: skytally-gpu}
    schedules:
      - {cron: "0 1 * * *", timezone: UTC, slug: nightly}
    parameters: {}

  - name: nightly
    entrypoint: flows/pipelines.py:qa_dataset
    work_pool: {name: skytally-cpu}
    schedules:
      - {cron: "0 1 * * *", timezone: UTC, slug: nightly}
    parameters: {}

  # After qa-dataset, whose replies it then finds in the item cache.
  - name: weekly
    entrypoint: flows/pipelines.py:qa_benchmark
    work_pool: {name: skytally-gpu}
    schedules:
      - {cron: "0 4 * * 6", timezone: UTC, slug: weekly}
    parameters: {}
