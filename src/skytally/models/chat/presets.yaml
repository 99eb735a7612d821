# Short names for local models. `options` go to the model's processor with each picture.

# The six of RSVLM-QA. docs/qa-models.md says where a checkpoint differs from its authors'.
gemma3:
  model: google/gemma-3-4b-it
internvl3:
  model: OpenGVLab/InternVL3-2B-hf
llava:
  model: llava-hf/llava-1.5-7b-hf
blip2:
  model: Salesforce/blip2-opt-6.7b
qwen2.5-vl:
  model: Qwen/Qwen2.5-VL-3B-Instruct
ovis2:
  model: thisisiron/Ovis2-2B-hf

smolvlm:
  model: HuggingFaceTB/SmolVLM-256M-Instruct
  options: {do_image_splitting: false} # one view of the picture, where it would take up to 17
