# The pipeline; see docs/pipeline.md. Each stage's code is under its name in src/skytally/stages.
vars:
  # So that .venv/bin/dvc works without activating the environment.
  - stage: env PATH="$PATH:.venv/bin" skytally stage

stages:
  check:
    desc: The Great Expectations gate, which writes the image list and the labels.
    meta: {gate: true}
    cmd: ${stage} check
    deps:
      - data
      - src/skytally/stages/check.py
      - src/skytally/validation
      - src/skytally/datasets
      - src/skytally/imagery
    params:
      - instruction.counts
      - instruction.examples
      - baseline
      - scene
    outs:
      - results/check

  count:
    desc: Each image's counts, or the labels to vote for.
    cmd: ${stage} count
    deps:
      - results/check/images.json
      - results/check/benchmark.yaml
      - results/check/given-counts.sha256
      - src/skytally/stages/count.py
      - src/skytally/recognition
      - src/skytally/datasets/counts.py
      - src/skytally/tallies.py
      - src/skytally/labels.py
    params:
      - precision
      - scene
      - instruction
      - count
      - baseline.method
    outs:
      - results/count

  propose:
    desc: SAM2's masks.
    cmd: ${stage} propose
    deps:
      - results/check/images.json
      - results/count/done  # never changes, and only makes a bad key or setting show before SAM2
      - src/skytally/stages/propose.py
      - src/skytally/recognition/proposals.py
      - src/skytally/recognition/regions.py
      - src/skytally/imagery
      - src/skytally/models/layers.py
      - src/skytally/models/sam2
    params:
      - precision
      - scene
      - propose
      - baseline.method
    outs:
      - results/propose

  embed:
    desc: An embedding of each mask in its surroundings.
    cmd: ${stage} embed
    deps:
      - results/check/images.json
      - results/propose/proposals.json
      - src/skytally/stages/embed.py
      - src/skytally/recognition/embedding.py
      - src/skytally/models/batching.py
      - src/skytally/models/embedders.py
      - src/skytally/imagery
      - src/skytally/models/layers.py
      - src/skytally/models/siglip
    params:
      - precision
      - scene
      - embed
      - baseline.method
    outs:
      - results/embed

  match:
    desc: The objects, counts.csv and report.html.
    cmd: ${stage} match
    deps:
      - results/check/images.json
      - results/check/baseline-files.sha256
      - results/check/examples.sha256
      - results/count
      - results/propose
      - results/embed
      - src/skytally/stages/match.py
      - src/skytally/recognition
      - src/skytally/evaluation/baselines
      - src/skytally/models/detectors.py
      - src/skytally/gis
      - src/skytally/imagery
      - src/skytally/datasets/examples.py
      - src/skytally/datasets/objects.py
      - src/skytally/reports
    params:
      - precision
      - scene
      - count
      - propose
      - embed
      - match
      - baseline
    outs:
      - results/match

  evaluate:
    desc: The scores, where there are labels.
    cmd: ${stage} evaluate
    deps:
      - results/check/labels.json
      - results/check/benchmark.yaml
      - results/count/counts.json
      - results/propose/proposals.json
      - results/match/objects.json
      - src/skytally/stages/evaluate.py
      - src/skytally/evaluation
      - src/skytally/recognition/vocabulary.py
      - src/skytally/recognition/vocabulary.yaml
      - src/skytally/datasets
      - src/skytally/reports
    params:
      - precision
      - scene
      - embed
      - evaluate
    outs:
      - results/evaluate

  track:
    desc: One MLflow run. It has no output, so DVC never answers it from its run cache.
    cmd: ${stage} track
    deps:
      - data
      - results/match
      - results/evaluate
    params:
      - precision
      - scene
      - instruction
      - count
      - propose
      - embed
      - match
      - baseline
      - evaluate

  qa-source:
    desc: The gate on the labels, which writes the images, their list and their labels.
    meta: {gate: true}
    cmd: ${stage} qa-source
    deps:
      - data
      - src/skytally/stages/qa/source.py
      - src/skytally/qa/source
      - src/skytally/validation/label_gate.py
      - src/skytally/validation/label_checks.py
      - src/skytally/datasets
    params:
      - qa.path
      - qa.format
      - qa.max_images
      - source
    outs:
      - results/qa/images
      - results/qa/steps/images.jsonl
      - results/qa/steps/labels.jsonl

  qa-ask:
    desc: The label track.
    cmd: ${stage} qa-ask
    deps:
      - results/qa/steps/images.jsonl
      - results/qa/steps/labels.jsonl
      - src/skytally/stages/qa/ask.py
      - src/skytally/qa/ask
      - src/skytally/qa/nouns.py
    params:
      - precision
      - qa.tracks
      - ask
    outs:
      - results/qa/steps/label-pairs.jsonl

  qa-describe:
    desc: The description track.
    cmd: ${stage} qa-describe
    deps:
      - results/qa/steps/images.jsonl
      - src/skytally/stages/qa/describe.py
      - src/skytally/qa/describe
    params:
      - precision
      - qa.tracks
      - describe
    outs:
      - results/qa/steps/descriptions.jsonl

  qa-curate:
    desc: Rule checks, screening and people's decisions.
    cmd: ${stage} qa-curate
    deps:
      - results/qa/steps/images.jsonl
      - results/qa/steps/labels.jsonl
      - results/qa/steps/label-pairs.jsonl
      - results/qa/steps/descriptions.jsonl
      - results/qa/images
      - review
      - src/skytally/stages/qa/curate.py
      - src/skytally/qa/curate
    params:
      - precision
      - ask.uncountable
      - curate
    outs:
      - results/qa/steps/curated.jsonl
      - results/qa/steps/review-queue.jsonl
      - results/qa/removed.jsonl
      - results/qa/curation.json

  qa-check:
    desc: The gate on the data set, which writes it.
    meta: {gate: true}
    cmd: ${stage} qa-check
    deps:
      - results/qa/steps/images.jsonl
      - results/qa/steps/labels.jsonl
      - results/qa/steps/curated.jsonl
      - results/qa/images
      - src/skytally/stages/qa/check.py
      - src/skytally/validation/dataset_gate.py
      - src/skytally/validation/dataset_checks.py
      - src/skytally/validation/dataset_tables.py
    outs:
      - results/qa/qa.jsonl

  qa-track-dataset:
    desc: One MLflow run for the data set.
    cmd: ${stage} qa-track-dataset
    deps:
      - results/qa/qa.jsonl
      - results/qa/curation.json
    params:
      - qa
      - source
      - ask
      - describe
      - curate

  qa-answer:
    desc: Each candidate's answers.
    cmd: ${stage} qa-answer
    deps:
      - results/qa/qa.jsonl
      - results/qa/images
      - src/skytally/stages/qa/answer.py
      - src/skytally/qa/answer
      - src/skytally/recognition
    params:
      - precision
      - answer
      - count
      - propose
      - embed
      - match
    outs:
      - results/qa-answer

  qa-check-answers:
    desc: The gate on the answers, which writes the copy that is judged.
    meta: {gate: true}
    cmd: ${stage} qa-check-answers
    deps:
      - results/qa-answer
      - src/skytally/stages/qa/check_answers.py
      - src/skytally/validation/answer_gate.py
    outs:
      - results/qa-check-answers

  qa-judge:
    desc: A verdict on each answer.
    cmd: ${stage} qa-judge
    deps:
      - results/qa-check-answers
      - src/skytally/stages/qa/judge.py
      - src/skytally/qa/judge
    params:
      - judge
    outs:
      - results/qa-judge

  qa-score:
    desc: Accuracy, caption metrics and comparisons.
    cmd: ${stage} qa-score
    deps:
      - results/qa-judge
      - src/skytally/stages/qa/score.py
      - src/skytally/qa/score
    params:
      - score
    outs:
      - results/qa-score

  qa-track:
    desc: One MLflow run for each candidate.
    cmd: ${stage} qa-track
    deps:
      - results/qa-score
      - results/qa/curation.json
      - src/skytally/stages/qa/track.py
    params:
      - qa
      - source
      - ask
      - describe
      - curate
      - answer
      - judge
      - score

metrics:
  - results/evaluate/metrics.json
  - results/qa-score/metrics.json

plots:
  - F1 against threshold:
      x: threshold
      y: {results/evaluate/thresholds.csv: box_f1}
  - Errors:
      template: bar_horizontal
      x: count
      y: {results/evaluate/errors.csv: error}
