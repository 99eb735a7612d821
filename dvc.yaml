# SkyTally's pipeline. Each stage is a function in the package skytally.pipeline.
stages:
  code:
    desc: A digest of the code of each stage, so that an upgrade reruns only those that it changes.
    cmd: skytally stage code
    deps:
      - remote://skytally-code/..  # the installed package; `skytally init .` tells DVC where it is
    outs:
      - results/code

  check:
    desc: The Great Expectations gate, which writes the image list and the labels.
    meta: {gate: true}
    cmd: skytally stage check
    deps:
      - data
      - results/code/check.sha256
    params:
      - dataset
      - instruction.counts
      - instruction.examples
      - instruction.finder
      - zones
      - baseline
      - scene
    outs:
      - results/check

  precision:
    desc: What `auto` means on this machine, for every stage that runs a model.
    cmd: skytally stage precision
    deps:
      - results/code/precision.sha256
    params:
      - precision
    outs:
      - results/precision.txt

  count:
    desc: Each view's counts, or the labels to vote for.
    cmd: skytally stage count
    deps:
      - results/check/images.json
      - results/check/benchmark.yaml
      - results/check/given-counts.sha256
      - results/precision.txt
      - plugins
      - results/code/count.sha256
    params:
      - dataset
      - scene
      - instruction
      - count
      - baseline.method
    outs:
      - results/count

  learn:
    desc: The finder, from a few scouted views. For the other methods, an output that never changes.
    cmd: skytally stage learn
    deps:
      - results/check/images.json
      - results/check/examples.sha256
      - results/check/finder.sha256
      - results/count/counts.json
      - results/precision.txt
      - plugins
      - results/code/learn.sha256
    params:
      - dataset
      - scene
      - count.vocabulary
      - learn
      - propose
      - embed
      - match.scoring
      - match.templates
      - match.background
      - baseline.method
    outs:
      - results/learn

  propose:
    desc: SAM2's masks, where the finder sees objects or else on a grid.
    cmd: skytally stage propose
    deps:
      - results/check/images.json
      - results/learn  # also has the settings of `learn` and `embed`, if the method reads them here
      - results/precision.txt
      - plugins
      - results/code/propose.sha256
    params:
      - dataset
      - scene
      - propose
      - match.scoring
      - baseline.method
    outs:
      - results/propose

  embed:
    desc: An embedding of each mask that the sweep asked about, or of all a grid's.
    cmd: skytally stage embed
    deps:
      - results/check/images.json
      - results/propose
      - results/precision.txt
      - plugins
      - results/code/embed.sha256
    params:
      - dataset
      - scene
      - embed
      - match.scoring
      - baseline.method
    outs:
      - results/embed

  match:
    desc: The objects, counts.csv and report.html.
    cmd: skytally stage match
    deps:
      - results/check/images.json
      - results/check/baseline-files.sha256
      - results/check/zones.sha256
      - results/count
      - results/learn
      - results/propose
      - results/embed
      - results/precision.txt
      - plugins
      - results/code/match.sha256
    params:
      - dataset
      - scene
      - count
      - learn
      - propose
      - embed
      - match
      - zones
      - baseline
      - layers
    outs:
      - results/match

  evaluate:
    desc: The scores, where there are labels.
    cmd: skytally stage evaluate
    deps:
      - results/check/labels.json
      - results/check/benchmark.yaml
      - results/count/counts.json
      - results/propose/proposals.json
      - results/match/objects.json
      - results/precision.txt
      - plugins
      - results/code/evaluate.sha256
    params:
      - dataset
      - scene
      - embed
      - evaluate
      - baseline.method
    outs:
      - results/evaluate

  track:
    desc: One MLflow run. It has no output, so DVC never answers it from its run cache.
    cmd: skytally stage track
    deps:
      - data
      - results/match
      - results/evaluate
      - results/precision.txt
    params:
      - dataset
      - scene
      - instruction
      - count
      - learn
      - propose
      - embed
      - match
      - zones
      - baseline
      - layers
      - evaluate

  qa-source:
    desc: The gate on the labels, which writes the images, their list and their labels.
    meta: {gate: true}
    cmd: skytally stage qa-source
    deps:
      - data
      - results/code/qa-source.sha256
    params:
      - dataset
      - qa.path
      - qa.format
      - qa.max_images
      - source
    outs:
      - results/qa/images
      - results/qa/steps/images.jsonl
      - results/qa/steps/labels.jsonl
      - results/qa/steps/fixed.jsonl

  qa-ask:
    desc: The label track, and descriptions from the labels if no model is named for them.
    cmd: skytally stage qa-ask
    deps:
      - results/qa/steps/images.jsonl
      - results/qa/steps/labels.jsonl
      - results/precision.txt
      - results/code/qa-ask.sha256
    params:
      - qa.path
      - qa.format
      - qa.tracks
      - describe.model
      - ask
    outs:
      - results/qa/steps/label-pairs.jsonl

  qa-describe:
    desc: A chat model's descriptions.
    cmd: skytally stage qa-describe
    deps:
      - results/qa/steps/images.jsonl
      - results/precision.txt
      - results/code/qa-describe.sha256
    params:
      - qa.path
      - qa.format
      - qa.tracks
      - describe
    outs:
      - results/qa/steps/descriptions.jsonl

  qa-curate:
    desc: Rule checks, balance, screening and people's decisions.
    cmd: skytally stage qa-curate
    deps:
      - results/qa/steps/images.jsonl
      - results/qa/steps/labels.jsonl
      - results/qa/steps/label-pairs.jsonl
      - results/qa/steps/descriptions.jsonl
      - results/qa/steps/fixed.jsonl
      - results/qa/images
      - review
      - results/precision.txt
      - results/code/qa-curate.sha256
    params:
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
    cmd: skytally stage qa-check
    deps:
      - results/qa/steps/images.jsonl
      - results/qa/steps/labels.jsonl
      - results/qa/steps/descriptions.jsonl
      - results/qa/steps/fixed.jsonl
      - results/qa/steps/curated.jsonl
      - results/qa/images
      - results/code/qa-check.sha256
    outs:
      - results/qa/qa.jsonl

  qa-track-dataset:
    desc: One MLflow run for the data set.
    cmd: skytally stage qa-track-dataset
    deps:
      - results/qa/qa.jsonl
      - results/qa/curation.json
    params:
      - dataset
      - qa
      - source
      - ask
      - describe
      - curate

  qa-answer:
    desc: Each candidate's answers.
    cmd: skytally stage qa-answer
    deps:
      - results/qa/qa.jsonl
      - results/qa/images
      - results/precision.txt
      - plugins
      - results/code/qa-answer.sha256
    params:
      - answer
      - scene
      - count
      - learn
      - propose
      - embed
      - match
    outs:
      - results/qa-answer

  qa-check-answers:
    desc: The gate on the answers, which writes the copy that is judged.
    meta: {gate: true}
    cmd: skytally stage qa-check-answers
    deps:
      - results/qa-answer
      - results/code/qa-check-answers.sha256
    outs:
      - results/qa-check-answers

  qa-judge:
    desc: A verdict on each answer.
    cmd: skytally stage qa-judge
    deps:
      - results/qa-check-answers
      - results/precision.txt
      - results/code/qa-judge.sha256
    params:
      - judge
    outs:
      - results/qa-judge

  qa-score:
    desc: Accuracy, caption metrics and comparisons.
    cmd: skytally stage qa-score
    deps:
      - results/qa-judge
      - results/qa/images
      - results/code/qa-score.sha256
    params:
      - score
    outs:
      - results/qa-score

  qa-track:
    desc: One MLflow run for each candidate.
    cmd: skytally stage qa-track
    deps:
      - results/qa-score
      - results/qa/curation.json
    params:
      - dataset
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
