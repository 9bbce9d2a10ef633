"""Small configurations of twenty architectures that are unlike the workloads and unlike each other.

Each builder gives a model and the keyword or positional inputs of one step. Dropout is off, since no two
implementations draw the same masks.
"""

import torch

ARCHITECTURES = {}


def architecture(library):
    def register(build):
        ARCHITECTURES[f"{library}-{build.__name__}"] = build
        return build

    return register


def images(side, batch=2):
    return (torch.randn(batch, 3, side, side),)


def tokens(length):
    return torch.randint(2, 50, (2, length))


@architecture("torchvision")
def densenet():
    from torchvision.models import DenseNet

    return DenseNet(growth_rate=6, block_config=(2, 2, 2), num_init_features=10, num_classes=5), images(48)


@architecture("torchvision")
def shufflenet():
    from torchvision.models import ShuffleNetV2

    return ShuffleNetV2([2, 2, 2], [8, 12, 20, 28, 40], num_classes=5), images(96)


@architecture("torchvision")
def googlenet():
    from torchvision.models import GoogLeNet

    model = GoogLeNet(num_classes=5, aux_logits=False, init_weights=False, dropout=0.0)
    return torch.nn.Sequential(*list(model.children())[:8]), images(50)


@architecture("torchvision")
def swin():
    from torchvision.models import SwinTransformer

    return SwinTransformer([4, 4], 12, [2, 2], [2, 3], [3, 3], stochastic_depth_prob=0.0, num_classes=5), images(40)


@architecture("torchvision")
def deeplab():
    from torchvision.models.segmentation.deeplabv3 import ASPP

    head = ASPP(12, [2, 4], out_channels=10)
    upsample = torch.nn.Upsample(size=(27, 27), mode="bilinear")
    return torch.nn.Sequential(torch.nn.Conv2d(3, 12, 3, 3), torch.nn.Hardswish(), head, upsample), images(27, 4)


@architecture("torchvision")
def r2plus1d():
    from torchvision.models.video import resnet

    model = resnet.VideoResNet(resnet.BasicBlock, [resnet.Conv2Plus1D] * 4, [1] * 4, resnet.R2Plus1dStem)
    return torch.nn.Sequential(model.stem, model.layer1, model.layer2, model.avgpool), (torch.randn(2, 3, 4, 16, 16),)


@architecture("torchvision")
def raft():
    from torchvision.models.optical_flow import raft_small

    return raft_small(), {"image1": images(128, 1)[0], "image2": images(128, 1)[0], "num_flow_updates": 2}


@architecture("timm")
def efficientnet():
    import timm

    return timm.create_model("test_efficientnet_evos", num_classes=5, pad_type="same"), images(64)


@architecture("timm")
def nfnet():
    import timm

    model = timm.create_model("test_nfnet", num_classes=5)
    for name, parameter in model.named_parameters():
        if name.endswith("gain"):  # Some start at zero, which would hide their blocks.
            torch.nn.init.constant_(parameter, 0.5)
    return model, images(64)


@architecture("timm")
def gmlp():
    from timm.layers import GatedMlp
    from timm.models.mlp_mixer import MlpMixer, SpatialGatingBlock

    blocks = {"block_layer": SpatialGatingBlock, "mlp_layer": GatedMlp, "mlp_ratio": 4, "num_blocks": 2}
    return MlpMixer(num_classes=0, img_size=24, patch_size=8, embed_dim=20, **blocks), images(24)


@architecture("timm")
def resnest():
    import timm

    sizes = {"channels": (8, 16, 16, 24), "stem_width": 8, "zero_init_last": False}
    return timm.create_model("resnest14d", num_classes=5, **sizes), images(64, 8)


@architecture("timm")
def poolformer():
    from timm.models.metaformer import MetaFormer

    return MetaFormer(num_classes=5, depths=(1, 2), dims=(12, 20), layer_scale_init_values=0.5), images(36)


@architecture("transformers")
def t5():
    from transformers import T5Config, T5ForConditionalGeneration

    config = T5Config(vocab_size=50, d_model=24, d_kv=6, d_ff=40, num_layers=2, num_heads=3, dropout_rate=0.0)
    return T5ForConditionalGeneration(config), {
        "input_ids": tokens(20),
        "decoder_input_ids": tokens(7),
        "use_cache": False,
    }


@architecture("transformers")
def whisper():
    from transformers import WhisperConfig, WhisperModel

    sizes = {"layers": 1, "attention_heads": 2, "ffn_dim": 40}
    config = WhisperConfig(
        **{f"{side}_{name}": size for side in ("encoder", "decoder") for name, size in sizes.items()},
        **dict.fromkeys(["pad_token_id", "bos_token_id", "eos_token_id", "decoder_start_token_id"], 1),
        vocab_size=50, num_mel_bins=10, d_model=24, max_source_positions=15, max_target_positions=10,
    )  # fmt: skip
    inputs = {"input_features": torch.randn(2, 10, 30), "decoder_input_ids": tokens(7), "use_cache": False}
    return WhisperModel(config), inputs


@architecture("transformers")
def wav2vec2():
    from transformers import Wav2Vec2Config, Wav2Vec2Model

    config = Wav2Vec2Config(
        hidden_size=24, num_hidden_layers=1, num_attention_heads=2, intermediate_size=40,
        conv_dim=(10, 10, 10), conv_stride=(5, 2, 2), conv_kernel=(10, 3, 2),
        num_conv_pos_embeddings=8, num_conv_pos_embedding_groups=4,
        attention_dropout=0.0, layerdrop=0.0, mask_time_prob=0.0,
    )  # fmt: skip
    return Wav2Vec2Model(config), (torch.randn(2, 400),)


@architecture("transformers")
def mamba():
    from transformers import MambaConfig, MambaForCausalLM

    config = MambaConfig(vocab_size=50, hidden_size=12, state_size=4, num_hidden_layers=2, use_cache=False)
    return MambaForCausalLM(config), (tokens(6),)


@architecture("diffusers")
def conditional_unet():
    from diffusers import UNet2DConditionModel

    model = UNet2DConditionModel(
        block_out_channels=(8, 24), layers_per_block=1, norm_num_groups=4, cross_attention_dim=10, attention_head_dim=2,
        down_block_types=("CrossAttnDownBlock2D", "DownBlock2D"), up_block_types=("UpBlock2D", "CrossAttnUpBlock2D"),
    )  # fmt: skip
    return model, (torch.randn(2, 4, 8, 8), torch.tensor([3, 40]), torch.randn(2, 5, 10))


@architecture("diffusers")
def joint_transformer():
    from diffusers import SD3Transformer2DModel

    model = SD3Transformer2DModel(
        sample_size=6, in_channels=4, out_channels=4, num_layers=2, attention_head_dim=12, num_attention_heads=2,
        joint_attention_dim=10, caption_projection_dim=24, pooled_projection_dim=6, pos_embed_max_size=8,
        qk_norm="rms_norm",
    )  # fmt: skip
    return model, (torch.randn(2, 4, 6, 6), torch.randn(2, 5, 10), torch.randn(2, 6), torch.tensor([3, 40]))


@architecture("monai")
def segresnet():
    from monai.networks.nets import SegResNet

    return SegResNet(init_filters=8, blocks_down=(1, 1, 1), blocks_up=(1, 1)), (torch.randn(2, 1, 8, 12, 8),)


@architecture("monai")
def dynunet():
    from monai.networks.nets import DynUNet

    strides = [1, 2, (1, 2, 2)]
    model = DynUNet(3, 1, 3, [3, 3, 3], strides, strides[1:], filters=(6, 10, 18), res_block=True)
    return model, (torch.randn(2, 1, 6, 12, 8),)
