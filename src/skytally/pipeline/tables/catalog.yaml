# The results tables of InstructSAM (Zheng et al., 2025) and RSVLM-QA (Zi et al., 2025).
# A run takes the paper's method, then the parts that its row and its column name. A row's `paper`
# has the published figure for each column, or null.

parts:
  # Counters
  gpt-4o: {count.counter: openai, count.model: gpt-4o-2024-11-20}
  qwen: {count.counter: local, count.model: Qwen/Qwen2.5-VL-7B-Instruct}
  smolvlm: {count.counter: local, count.model: HuggingFaceTB/SmolVLM-256M-Instruct}
  vote: {count.counter: vote}
  # Mask proposers
  sam2-l: {propose.model: facebook/sam2-hiera-large}
  sam2-s: {propose.model: facebook/sam2-hiera-small}
  sam2.1-l: {propose.model: facebook/sam2.1-hiera-large}
  sam2.1-t: {propose.model: facebook/sam2.1-hiera-tiny}
  # Image-text models
  georsclip:
    embed.backend: open_clip
    embed.model: ViT-L-14
    embed.checkpoint: hf://Zilun/GeoRSCLIP/ckpt/RS5M_ViT-L-14.pt
  dfn2b-l: {embed.backend: open_clip, embed.model: ViT-L-14, embed.checkpoint: dfn2b_s39b}
  remoteclip-l:
    embed.backend: open_clip
    embed.model: ViT-L-14
    embed.checkpoint: hf://chendelong/RemoteCLIP/RemoteCLIP-ViT-L-14.pt
  skyclip-l:
    embed.backend: open_clip
    embed.model: ViT-L-14-quickgelu
    embed.checkpoint: ~/SkyCLIP/SkyCLIP_ViT_L14_top30pct_filtered_by_CLIP_laion_RS/epoch_20.pt
  skyclip-b:
    embed.backend: open_clip
    embed.model: ViT-B-32
    embed.checkpoint: ~/SkyCLIP/SkyCLIP_ViT_B32_top50pct/epoch_20.pt
  siglip2: {embed.model: google/siglip2-base-patch16-224}
  # Detectors
  owlv2: {baseline.model: google/owlv2-base-patch16-ensemble}
  owl-vit: {baseline.model: google/owlvit-base-patch32}
  grounding-dino: {baseline.model: IDEA-Research/grounding-dino-tiny}
  sam3: {baseline.model: facebook/sam3}
  # Methods. The paper scores a detector at its best threshold, so those keep unlikely boxes too.
  detector: {baseline.method: detector, baseline.threshold: 0.02}
  named-detector: {baseline.method: named-detector, baseline.threshold: 0.02}
  vlm-boxes: {baseline.method: vlm-boxes, count.max_tokens: 8192}
  lae-label: {baseline.method: lae-label}
  no-rules: {instruction.benchmark_rules: false}
  markdown: {count.prompt_format: markdown}
  # Settings
  open-ended: {instruction.setting: open-ended}
  sports: {instruction.setting: open-subclass, instruction.text: sports field}
  transport: {instruction.setting: open-subclass, instruction.text: means of transport}
  # Candidates and judges
  gemma3: {answer.candidates: [gemma3]}
  internvl3: {answer.candidates: [internvl3]}
  llava: {answer.candidates: [llava]}
  qwen2.5-vl: {answer.candidates: [qwen2.5-vl]}
  blip2: {answer.candidates: [blip2]}
  ovis2: {answer.candidates: [ovis2]}
  gpt-4.1: {judge.kind: llm, judge.model: "openai:gpt-4.1"}
  local-judge: {judge.kind: local}

tables:
  instructsam-1:
    title: Open-vocabulary recognition
    columns:
      - {data: [nwpu, dior], metrics: [count_f1, box_f1, mask_f1, miou]}
    rows:
      Grounding DINO: {parts: [detector, grounding-dino], paper: [14.9, 14.0, ~, ~, 10.7, 6.0, ~, ~]}
      OWLv2: {parts: [detector, owlv2], paper: [39.4, 27.2, ~, ~, 23.4, 14.3, ~, ~]}
      Qwen2.5-VL: {parts: [vlm-boxes, qwen, no-rules], paper: [68.0, 36.4, ~, ~, 52.0, 27.8, ~, ~]}
      GSNet: {output: segmentation, paper: [~, ~, 1.3, 6.4, ~, ~, 0.0, 0.3]}
      SegEarth-OV: {output: segmentation, paper: [~, ~, 3.5, 12.1, ~, ~, 1.2, 6.7]}
      InstructSAM-Qwen:
        parts: &with-qwen [qwen, sam2-l, georsclip]
        paper: [73.2, 38.9, 23.7, 12.1, 59.3, 24.7, 24.0, 18.5]
      InstructSAM-GPT4o:
        parts: &with-gpt [gpt-4o, sam2-l, georsclip]
        paper: [83.0, 41.8, 26.1, 14.8, 79.9, 29.1, 28.1, 20.2]
      SAM 3: {parts: [detector, sam3]}
      SkyTally: {method: default}

  instructsam-2:
    title: Open-ended recognition
    columns:
      # The image-text model also maps the names that were found onto the benchmark's.
      - {data: [nwpu, dior], parts: [open-ended, georsclip], metrics: &f1 [count_f1, box_f1, mask_f1]}
    rows:
      Qwen2.5-VL: {parts: [vlm-boxes, qwen, no-rules], paper: [48.6, 32.0, ~, 36.6, 21.7, ~]}
      GPT-4o + OWL: {parts: &named [named-detector, gpt-4o, owlv2], paper: [32.6, 24.0, ~, 30.6, 21.0, ~]}
      SkysenseGPT: {output: results, paper: [34.9, 1.7, ~, 39.2, 6.5, ~]}
      LAE-Label: {parts: [lae-label, qwen, sam2-l], paper: [46.2, 27.3, 24.1, 23.3, 11.5, 10.4]}
      GeoPixel: {output: results, paper: [40.8, 29.9, 29.1, 21.4, 13.8, 14.7]}
      InstructSAM-Qwen: {parts: *with-qwen, paper: [55.2, 29.6, 28.5, 33.2, 14.3, 14.4]}
      InstructSAM-GPT4o: {parts: *with-gpt, paper: [57.4, 31.3, 29.9, 47.9, 22.1, 21.8]}

  instructsam-3:
    title: Open-subclass recognition
    columns:
      - {data: [nwpu, dior], parts: [sports, georsclip], about: sports fields, metrics: *f1}
      - {data: [nwpu, dior], parts: [transport, georsclip], about: means of transport, metrics: *f1}
    rows:
      Qwen2.5-VL:
        parts: [vlm-boxes, qwen, no-rules]
        paper: [54.1, 32.4, ~, 52.2, 34.0, ~, 48.9, 42.2, ~, 51.8, 39.2, ~]
      GPT-4o + OWL:
        parts: *named
        paper: [40.3, 19.8, ~, 41.5, 27.6, ~, 68.0, 65.9, ~, 73.6, 70.9, ~]
      InstructSAM-Qwen:
        parts: *with-qwen
        paper: [50.9, 33.5, 33.0, 40.4, 22.2, 22.6, 55.3, 41.9, 39.7, 67.4, 49.3, 49.5]
      InstructSAM-GPT4o:
        parts: *with-gpt
        paper: [84.2, 46.9, 45.8, 82.2, 40.9, 40.2, 60.6, 44.2, 41.6, 53.6, 38.3, 38.6]

  instructsam-4:
    title: Counting, without and with the benchmark's rules
    columns:
      - {data: [nwpu], of_class: vehicle, about: vehicles, metrics: &counting [count_precision, count_recall, count_f1]}
      - {data: [nwpu, dior], metrics: *counting}
    rows:
      Faster-RCNN: {output: results, paper: [15, 49, 23, 77, 77, 73, 91, 74, 81]}
      Qwen2.5-VL, no rules: {parts: [qwen, sam2-l, georsclip, no-rules], paper: [11, 75, 19, 80, 72, 72, 73, 53, 56]}
      Qwen2.5-VL: {parts: *with-qwen, paper: [28, 70, 41, 82, 71, 73, 83, 51, 59]}
      GPT-4o, no rules: {parts: [gpt-4o, sam2-l, georsclip, no-rules], paper: [11, 80, 20, 68, 79, 67, 87, 65, 72]}
      GPT-4o: {parts: *with-gpt, paper: [75, 68, 71, 83, 83, 83, 86, 75, 80]}

  instructsam-5:
    title: Other models and sizes
    columns:
      - {data: [nwpu], metrics: [proposal_recall, box_f1]}
    rows:
      GPT-4o, SAM2-L, DFN2B-L: {parts: [gpt-4o, sam2-l, dfn2b-l], paper: [82.4, 41.3]}
      GPT-4o, SAM2-L, RemoteCLIP-L: {parts: [gpt-4o, sam2-l, remoteclip-l], paper: [82.4, 45.7]}
      GPT-4o, SAM2-L, SkyCLIP-L: {parts: [gpt-4o, sam2-l, skyclip-l], paper: [82.4, 45.8]}
      GPT-4o, SAM2-L, SkyCLIP-B: {parts: [gpt-4o, sam2-l, skyclip-b], paper: [82.4, 45.2]}
      GPT-4o, SAM2-S, SkyCLIP-B: {parts: [gpt-4o, sam2-s, skyclip-b], paper: [79.1, 44.1]}
      Qwen2.5-VL, SAM2-S, SkyCLIP-B: {parts: [qwen, sam2-s, skyclip-b], paper: [79.1, 40.6]}

  instructsam-10:
    title: Novel classes. For the first three rows, the paper quotes AP with confidences
    columns:
      - {data: [nwpu, dior, dior-test], of_group: novel, about: novel classes, metrics: [box_ap_nc, mask_ap_nc]}
    rows:
      DesReg: {output: results, paper: [~, ~, ~, ~, 7.9, ~]}
      OVA-DETR: {output: results, paper: [~, ~, 7.1, ~, ~, ~]}
      ZoRI: {output: results, paper: [~, 12.3, ~, ~, ~, 8.5]}
      InstructSAM-Qwen: {parts: *with-qwen, paper: [24.6, 24.1, 7.6, 6.3, 4.9, 4.3]}
      InstructSAM-GPT4o: {parts: *with-gpt, paper: [26.8, 26.5, 11.2, 8.9, 6.6, 5.4]}

  instructsam-11:
    title: Data sets that no detector was trained on
    columns:
      - {data: [xbd, aerial-maritime], metrics: [threshold, count_f1, box_f1]}
    rows:
      OWL: {parts: [detector, owlv2], paper: [0.02, 53.0, 31.5, 0.26, 28.3, 21.5]}
      CASTDet: {output: results, sweeps: true, paper: [0.0, 0.0, 0.0, 0.40, 13.3, 10.8]}
      LAE-DINO: {output: results, sweeps: true, paper: [0.08, 79.6, 50.6, 0.30, 13.0, 12.5]}
      InstructSAM-GPT4o: {parts: *with-gpt, paper: [~, 65.9, 37.2, ~, 44.5, 22.5]}
      SAM 3: {parts: [detector, sam3]}
      SkyTally: {method: default}

  instructsam-12:
    title: The prompt's format, over five repeats
    repeats: 5
    columns:
      - {data: [nwpu], metrics: [count_f1]}
    rows:
      Qwen2.5-VL, Markdown: {parts: [qwen, sam2-l, georsclip, markdown], paper: [72.0], deviation: 0.0}
      Qwen2.5-VL, JSON: {parts: *with-qwen, paper: [73.2], deviation: 0.0}
      GPT-4o, Markdown: {parts: [gpt-4o, sam2-l, georsclip, markdown], paper: [82.4], deviation: 0.94}
      GPT-4o, JSON: {parts: *with-gpt, paper: [82.7], deviation: 0.39}

  rsvlm-qa-figure-3:
    title: Accuracy. The paper's text gives only some of its figures
    columns:
      - {data: [rsvlm-qa], parts: [gpt-4.1], metrics: [objects, features, spatial, quantity, presence, average]}
    rows:
      Gemma3: {parts: [gemma3], paper: [~, ~, ~, ~, ~, 59.49]}
      InternVL3: {parts: [internvl3], paper: [~, ~, ~, ~, 67.06, 57.71]}
      LLaVA: {parts: [llava]}
      Qwen2.5-VL: {parts: [qwen2.5-vl]}
      BLIP-2: {parts: [blip2], paper: [~, ~, ~, ~, ~, 29.53]}
      Ovis2: {parts: [ovis2], paper: [75.14, 83.95, 68.98, 37.80, ~, 66.96]}

  rsvlm-qa-4:
    title: Captions
    columns:
      - {data: [rsvlm-qa], parts: [gpt-4.1], metrics: [bleu_1, bleu_4, rouge_l, meteor, caption_score]}
    rows:
      Gemma3: {parts: [gemma3], paper: [31.09, 2.75, 19.61, 28.84, 72.94]}
      InternVL3: {parts: [internvl3], paper: [33.36, 3.24, 20.51, 29.49, 83.90]}
      LLaVA: {parts: [llava], paper: [31.90, 2.91, 22.76, 21.91, 60.43]}
      Qwen2.5-VL: {parts: [qwen2.5-vl], paper: [42.59, 4.74, 23.90, 28.39, 80.09]}
      BLIP-2: {parts: [blip2], paper: [13.59, 0.77, 8.45, 3.65, 25.07]}
      Ovis2: {parts: [ovis2], paper: [42.90, 5.17, 24.31, 31.65, 87.54]}
