precision: auto
dataset:
instruction:
  setting: open-vocabulary
  classes:
  text:
  rules: []
  benchmark_rules: true
  counts:
  examples:
  finder:
scene:
  bands:
  stretch:
  - 0.1
  - 99.9
  crs:
  max_pixels: 10000000000
  tile_size:
  overlap: 0.25
  sheets:
  resolution:
  object_size:
  min_size:
  max_size:
count:
  counter: vote
  model:
  subject: aerial or satellite image
  prompt:
  prompt_format: json
  temperature: 0.01
  top_p: 1.0
  max_tokens: 1024
  seed: 0
  max_count: 5000
  vocabulary: overhead
learn:
  model: facebook/dinov2-small
  views: 6
  questions: 32
propose:
  backend: transformers
  model: facebook/sam2.1-hiera-tiny
  config:
  points_per_side: 24
  point_share: 0.65
  finer_whole: true
  pred_iou_thresh: 0.6
  stability_score_thresh: 0.75
  large_mask_slack: 0.1
  crop_n_layers: 1
  box_nms_thresh: 0.5
  crop_nms_thresh: 0.7
  min_part: 0.2
  exact: false
  score: iou
  max_masks:
embed:
  backend: transformers
  model: google/siglip2-base-patch16-224
  checkpoint:
  pooling: mask
  context: 64
  input_size: 176
  crop_scale: 1.2
  min_crop: 56
match:
  scoring: softmax
  templates:
  - a satellite image of a {}
  - a {} seen from above
  background:
  - roof
  - building
  - road
  - pavement
  - parking lot
  - grass
  - tree
  - forest
  - farmland
  - bare soil
  - sand
  - rock
  - water
  - shadow
  - path
  - fence
  - road marking
  - residential area
  - industrial area
  - bush
  like_sizes: 1.0
  vote_threshold: 0.3
  solver: assignment
baseline:
  method:
  model: google/owlv2-base-patch16-ensemble
  threshold:
  nms_thresh: 0.5
  coordinates: pixels
  path:
  ids: data/labels.json
layers:
  outline: simplified
evaluate:
  iou: 0.5
  max_detections:
  sweep:
  label_similarity:
  mapping: {}
  resamples: 1000
  seed: 0
  gallery: 12
zones:
  path:
  field:
  layer:
alerts:
  rules: []
qa:
  path:
  format:
  tracks:
  - labels
  - descriptions
  max_images:
source:
  connectivity: 8
  min_area: 10
  tile_size:
  iscrowd:
  seed: 0
ask:
  temperature: 0.0
  max_tokens: 512
  seed: 0
  attempts: 1
  per_type: 2
  uncountable:
  - agricultural
  - agriculture
  - bare
  - bareland
  - barren
  - built up
  - cloud
  - cropland
  - debris
  - equipment
  - farmland
  - forest
  - grass
  - grassland
  - ice
  - impervious surface
  - land
  - pavement
  - rangeland
  - road
  - rubble
  - sand
  - sea
  - smoke
  - snow
  - soil
  - vegetation
  - water
  - wetland
  - woodland
  geometry: true
  model:
describe:
  temperature: 0.0
  max_tokens: 1024
  seed: 0
  attempts: 2
  model:
  max_parts: 3
  max_tags: 5
  max_relations: 3
  questions_per_type: 1
curate:
  temperature: 0.0
  max_tokens: 1024
  seed: 0
  attempts: 2
  model:
  pairs_per_request: 10
  sample: 0.1
answer:
  temperature: 0.0
  max_tokens: 64
  seed: 0
  attempts: 1
  caption_max_tokens: 160
  candidates:
  - smolvlm
  - blind
  - skytally
  blind_model: smolvlm
  prompt:
judge:
  temperature: 0.0
  max_tokens: 512
  seed: 0
  attempts: 1
  kind: local
  model: openai:gpt-4.1
  entailer: facebook/bart-large-mnli
  prompt:
  caption_prompt:
score:
  resamples: 1000
  seed: 0
