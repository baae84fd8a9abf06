"""Tiny pretrained models of more families than `refgames check` tries."""

import transformers as t

from refgames.captioning.pretrained.tiny import CHAT, ENDS, SQUARE, TEXT, VISION, WORDS, tokenizer

CROPPED = {"size": {"shortest_edge": 8}, "crop_size": {"height": 8, "width": 8}}


def blip():
    text = TEXT | {"sep_token_id": 3, "eos_token_id": 2, "encoder_hidden_size": 16}
    config = t.BlipConfig(text_config=text, vision_config=VISION, initializer_range=0.3)
    return t.BlipForConditionalGeneration(config), t.BlipImageProcessor(**SQUARE), tokenizer("<s> $A </s>")


def git():
    config = t.GitConfig(vision_config=VISION, **TEXT)
    return t.GitForCausalLM(config), t.CLIPImageProcessor(**CROPPED), tokenizer("<s> $A </s>")


def vit_gpt2():
    writer = t.GPT2Config(vocab_size=len(WORDS), n_layer=2, n_embd=8, n_head=2, initializer_range=0.3, **ENDS)
    config = t.VisionEncoderDecoderConfig.from_encoder_decoder_configs(t.ViTConfig(**VISION), writer)
    model = t.VisionEncoderDecoderModel(config)
    model.generation_config.decoder_start_token_id = 1
    return model, t.ViTImageProcessor(**SQUARE), tokenizer()


def paligemma():
    """It reads its prompt in both directions, and its answer in one."""
    text = TEXT | {"model_type": "gemma", "num_key_value_heads": 1, "head_dim": 8}
    sizes = {"hidden_size": 16, "projection_dim": 16, "initializer_range": 0.3}
    vision = VISION | {"projection_dim": 16}
    config = t.PaliGemmaConfig(text_config=text, vision_config=vision, image_token_index=4, **sizes)
    model, scaler = t.PaliGemmaForConditionalGeneration(config), t.SiglipImageProcessor(**SQUARE, image_seq_length=4)
    words = tokenizer()
    words.add_tokens(["\n"])
    model.resize_token_embeddings(len(words), mean_resizing=False)
    return model, t.PaliGemmaProcessor(scaler, words)


def clip():
    config = t.CLIPConfig(text_config=TEXT, vision_config=VISION, projection_dim=8)
    return t.CLIPModel(config), t.CLIPImageProcessor(**CROPPED), tokenizer("<s> $A </s>")


def roberta():
    """Its positions start after the padding token's number, so it has 62."""
    config = t.RobertaConfig(**TEXT | {"pad_token_id": 1})
    return t.RobertaForMaskedLM(config), tokenizer("$A </s>")


def vit_roberta():
    text, words = roberta()
    config = t.VisionTextDualEncoderConfig.from_vision_text_configs(t.ViTConfig(**VISION), text.config)
    return t.VisionTextDualEncoderModel(config), t.ViTImageProcessor(**SQUARE), words


def llama():
    """A chat model that cannot see."""
    words = tokenizer()
    words.chat_template = "<s> {% for message in messages %}{{ message['content'] }} </s> {% endfor %}"
    return t.LlamaForCausalLM(t.LlamaConfig(**TEXT | {"max_position_embeddings": 512})), words


def qwen2_vl():
    """It places a picture's tokens on a grid."""
    grid = {"rope_type": "default", "rope_theta": 100.0, "mrope_section": [2, 1, 1]}
    text = TEXT | {"max_position_embeddings": 512, "num_key_value_heads": 1, "rope_parameters": grid}
    vision = {"depth": 1, "embed_dim": 16, "hidden_size": 16, "num_heads": 2, "patch_size": 4, "initializer_range": 0.3}
    marks = {"image_token_id": 4, "vision_start_token_id": 5, "vision_end_token_id": 6, "video_token_id": 99}
    model = t.Qwen2VLForConditionalGeneration(t.Qwen2VLConfig(text_config=text, vision_config=vision, **marks))
    model.lm_head.weight.data[4] = 0
    words = tokenizer()
    words._set_model_specific_special_tokens({"image_token": "<image>"})
    scaler = t.Qwen2VLImageProcessor(size={"shortest_edge": 64, "longest_edge": 600}, patch_size=4)
    chat = CHAT.replace("'<image>'", "'<fake_token_around_image><image><global-img>'")
    return model, t.Qwen2VLProcessor(scaler, words, t.Qwen2VLVideoProcessor(), chat_template=chat)
