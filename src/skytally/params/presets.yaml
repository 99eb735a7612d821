# Named layers of settings. A profile chooses the models, and a method the algorithm.
profile:
  laptop: &laptop
    count: {counter: vote, model: null}
    propose: &sam2-tiny {backend: transformers, model: facebook/sam2.1-hiera-tiny, config: null}
    embed: {backend: transformers, model: google/siglip2-base-patch16-224, checkpoint: null}
    ask: {model: null}
    describe: {model: null, max_parts: 3, max_tags: 5, max_relations: 3, questions_per_type: 1}
    curate: {model: null}
    judge: {kind: local}
  fast:
    <<: *laptop
    learn: {views: 3}
    propose:  # the paper's method sets all five again
      <<: *sam2-tiny
      crop_n_layers: 0
      points_per_side: 48
      point_share: 0.28
      finer_whole: false
      large_mask_slack: 0
  gpu:
    count: {counter: local, model: Qwen/Qwen2.5-VL-7B-Instruct}
    propose: &sam2-large {backend: transformers, model: facebook/sam2-hiera-large, config: null}
    embed: &georsclip-large
      backend: open_clip
      model: ViT-L-14
      checkpoint: hf://Zilun/GeoRSCLIP/ckpt/RS5M_ViT-L-14.pt
    ask: {model: null}
    describe:
      <<: &at-length {max_parts: 5, max_tags: 20, max_relations: 10, questions_per_type: 3}
      model: local:Qwen/Qwen2.5-VL-7B-Instruct
    curate: {model: local:Qwen/Qwen2.5-VL-7B-Instruct}
    judge: {kind: local}
  paper:
    count: {counter: openai, model: gpt-4o-2024-11-20}
    propose: *sam2-large
    embed: *georsclip-large
    ask: {model: openai:gpt-4.1}
    describe: {<<: *at-length, model: openai:gpt-4.1}
    curate: {model: openai:gpt-4.1}
    answer:
      candidates: [gemma3, internvl3, llava, qwen2.5-vl, blip2, ovis2]
      max_tokens: 1024
      caption_max_tokens: 1024
    judge: {kind: llm, model: openai:gpt-4.1}

method:
  default: {}
  paper:
    precision: fp32
    scene: {tile_size: 8000}  # each image is seen whole
    count: {temperature: 0.01, top_p: 1}
    propose:
      points_per_side: 24
      point_share: 1
      finer_whole: false
      pred_iou_thresh: 0.75
      stability_score_thresh: 0.75
      large_mask_slack: 0
      crop_n_layers: 1
      box_nms_thresh: 0.5
      crop_nms_thresh: 0.7
      min_part: 0
      exact: true
      score: iou-and-stability
      max_masks: 200
    embed: {pooling: crop, crop_scale: 1.2, min_crop: 0}
    match:
      scoring: cosine
      templates: ["an image of a {}"]  # as in the authors' code; the paper adds "satellite"
      solver: pulp
    evaluate: {max_detections: 100}
    ask: {geometry: false}

photo:
  count: {subject: photograph, vocabulary: everyday}
  match:
    templates: ["a photo of a {}"]
    like_sizes: 0  # in perspective, objects of one class differ in size
    background: [wall, floor, ceiling, sky, ground, grass, foliage, road, water, shadow, fabric]
