# The files and folders of this package that can change each stage's result, besides those of `all`.
# A test holds these lists to the code that the stages run.
all: [
  cache, core, params, pipeline/__init__.py, pipeline/code.py, pipeline/layout.py,
]
precision: [
  models/backends.py, models/devices.py, models/hardware.py,
]
check: [
  datasets, imagery, integrations, outputs, pipeline/data_gate.py, pipeline/data_tables.py,
  pipeline/stages.py, recognition/examples.py, recognition/planning.py,
]
count: [
  datasets, evaluation, imagery, models/backends.py, models/chat, models/devices.py,
  models/fingerprints.py, models/hardware.py, models/plugins.py, models/protocols.py,
  models/weights.py, pipeline/bookkeeping.py, pipeline/stages.py, recognition,
]
learn: [
  datasets, imagery, models/backends.py, models/devices.py, models/dinov2.py, models/embedders.py,
  models/fingerprints.py, models/hardware.py, models/layers.py, models/plugins.py,
  models/protocols.py, models/sam2, models/siglip, models/weights.py, outputs,
  pipeline/bookkeeping.py, pipeline/stages.py, recognition,
]
propose: [
  datasets, imagery, models/backends.py, models/devices.py, models/dinov2.py, models/embedders.py,
  models/fingerprints.py, models/hardware.py, models/layers.py, models/plugins.py,
  models/protocols.py, models/sam2, models/siglip, models/weights.py, pipeline/bookkeeping.py,
  pipeline/stages.py, recognition/answers.py, recognition/assignment.py, recognition/candidates.py,
  recognition/counting.py, recognition/embedding.py, recognition/engine.py, recognition/evidence.py,
  recognition/examples.py, recognition/exemplars.py, recognition/finder.py,
  recognition/footprints.py, recognition/heat.py, recognition/instruction.py, recognition/limits.py,
  recognition/merging.py, recognition/planning.py, recognition/prompting.py, recognition/prompts.py,
  recognition/proposals.py, recognition/replies.py, recognition/scale.py, recognition/sweeping.py,
  recognition/taught.py, recognition/values.py, recognition/vocabulary.py, recognition/vote.py,
  recognition/words.py,
]
embed: [
  imagery, models/backends.py, models/devices.py, models/embedders.py, models/fingerprints.py,
  models/hardware.py, models/layers.py, models/plugins.py, models/protocols.py, models/siglip,
  models/weights.py, pipeline/bookkeeping.py, pipeline/stages.py, recognition/candidates.py,
  recognition/embedding.py, recognition/engine.py, recognition/limits.py, recognition/planning.py,
  recognition/proposals.py, recognition/values.py,
]
match: [
  datasets, imagery, models, outputs, pipeline/bookkeeping.py, pipeline/stages.py, recognition,
]
evaluate: [
  datasets, evaluation, imagery, models, outputs, pipeline/evaluation_stages.py, pipeline/stages.py,
  recognition,
]
qa-source: [
  datasets, imagery, integrations, pipeline/qa_stages.py, qa,
]
qa-ask: [
  models/backends.py, models/chat, models/devices.py, models/fingerprints.py, models/hardware.py,
  models/plugins.py, models/protocols.py, models/weights.py, pipeline/bookkeeping.py,
  pipeline/qa_stages.py, qa, recognition/replies.py,
]
qa-describe: [
  imagery, models/backends.py, models/chat, models/devices.py, models/fingerprints.py,
  models/hardware.py, models/plugins.py, models/protocols.py, models/weights.py,
  pipeline/bookkeeping.py, pipeline/qa_stages.py, qa, recognition/replies.py,
]
qa-curate: [
  imagery, models/backends.py, models/chat, models/devices.py, models/fingerprints.py,
  models/hardware.py, models/plugins.py, models/protocols.py, models/weights.py,
  pipeline/bookkeeping.py, pipeline/qa_stages.py, qa, recognition,
]
qa-check: [
  imagery, integrations, pipeline/qa_stages.py, qa,
]
qa-answer: [
  imagery, models, pipeline/bookkeeping.py, pipeline/qa_stages.py, qa, recognition,
]
qa-check-answers: [
  integrations, pipeline/qa_stages.py, qa,
]
qa-judge: [
  models/backends.py, models/chat, models/devices.py, models/entailers.py, models/fingerprints.py,
  models/hardware.py, models/plugins.py, models/protocols.py, models/weights.py,
  pipeline/bookkeeping.py, pipeline/qa_stages.py, qa, recognition/replies.py,
]
qa-score: [
  evaluation, imagery, pipeline/qa_stages.py, qa,
]
