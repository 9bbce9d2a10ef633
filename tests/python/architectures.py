"""Small configurations of architectures that are unlike the workloads and unlike each other.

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


@architecture("torchvision")
def maxvit():
    from torchvision.models import MaxVit

    return MaxVit((32, 32), 8, 2, [12, 20], [1, 1], 4, 0.0, num_classes=5), images(32, 4)


@architecture("torchvision")
def mvit():
    from torchvision.models.video.mvit import MSBlockConfig, MViT

    cube, same, halved = [3, 3, 3], [1, 1, 1], [1, 2, 2]
    blocks = [MSBlockConfig(1, 8, 16, cube, cube, same, halved), MSBlockConfig(2, 16, 16, cube, cube, halved, same)]
    return MViT((16, 16), 4, blocks, True, True, True, True, num_classes=5), (torch.randn(2, 3, 4, 16, 16),)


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


@architecture("timm")
def halonet():
    from timm.layers import BlurPool2d
    from timm.layers.halo_attn import HaloAttn
    from timm.layers.lambda_layer import LambdaLayer

    layers = [
        torch.nn.Conv2d(3, 16, 3, padding=1),
        HaloAttn(16, 16, num_heads=2, block_size=4, halo_size=1),
        BlurPool2d(16),
        LambdaLayer(16, 16, num_heads=2, dim_head=4, r=3),
    ]
    return torch.nn.Sequential(*layers), images(8)


@architecture("timm")
def volo():
    from timm.models.volo import VOLO

    sizes = {
        "embed_dims": (12, 24),
        "num_heads": (2, 2),
        "downsamples": (True, False),
        "outlook_attention": (True, False),
    }
    return VOLO([1, 1], img_size=32, num_classes=5, stem_hidden_dim=8, post_layers=("ca",), **sizes), images(32)


@architecture("timm")
def xcit():
    from timm.models.xcit import Xcit

    model = Xcit(img_size=32, patch_size=8, num_classes=5, embed_dim=24, depth=1, num_heads=2, cls_attn_layers=1)
    return model, images(32, 4)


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


@architecture("transformers")
def deberta():
    from transformers import DebertaV2Config, DebertaV2Model

    config = DebertaV2Config(
        vocab_size=50, hidden_size=24, num_hidden_layers=1, num_attention_heads=2, intermediate_size=40,
        relative_attention=True, pos_att_type=["p2c", "c2p"], position_buckets=6, max_position_embeddings=16,
        conv_kernel_size=3,
    )  # fmt: skip
    return DebertaV2Model(config), (tokens(11), (torch.arange(11) < torch.tensor([[11], [8]])).long())


@architecture("transformers")
def mixtral():
    from transformers import MixtralConfig, MixtralModel

    config = MixtralConfig(
        vocab_size=50, hidden_size=16, intermediate_size=24, num_hidden_layers=1, num_attention_heads=4,
        num_key_value_heads=2, num_local_experts=4, sliding_window=4, experts_implementation="batched_mm",
        use_cache=False,
    )  # fmt: skip
    return MixtralModel(config), (tokens(9),)


@architecture("transformers")
def xlnet():
    from transformers import XLNetConfig, XLNetModel

    config = XLNetConfig(vocab_size=50, d_model=24, n_layer=1, n_head=2, d_inner=40, use_mems_eval=False)
    return XLNetModel(config), (tokens(9),)


@architecture("transformers")
def encodec():
    from transformers import EncodecConfig
    from transformers.models.encodec.modeling_encodec import EncodecDecoder

    config = EncodecConfig(hidden_size=8, num_filters=4, upsampling_ratios=[3, 2], num_lstm_layers=1)
    return EncodecDecoder(config), (torch.randn(2, 8, 7),)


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


@architecture("diffusers")
def video_autoencoder():
    from diffusers import AutoencoderKLCogVideoX

    model = AutoencoderKLCogVideoX(
        down_block_types=("CogVideoXDownBlock3D",) * 2, up_block_types=("CogVideoXUpBlock3D",) * 2,
        block_out_channels=(8, 12), latent_channels=4, layers_per_block=1, norm_num_groups=2,
        temporal_compression_ratio=2,
    )  # fmt: skip
    return model, (torch.randn(1, 3, 5, 8, 8),)


@architecture("diffusers")
def sana():
    from diffusers import SanaTransformer2DModel

    model = SanaTransformer2DModel(
        in_channels=4, out_channels=4, num_attention_heads=2, attention_head_dim=6, num_layers=1,
        num_cross_attention_heads=2, cross_attention_head_dim=6, cross_attention_dim=12, caption_channels=10,
        sample_size=6,
    )  # fmt: skip
    return model, (torch.randn(2, 4, 6, 6), torch.randn(2, 5, 10), torch.tensor([3, 40]))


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


@architecture("monai")
def voxelmorph():
    from monai.networks.nets import VoxelMorph, VoxelMorphUNet

    backbone = VoxelMorphUNet(3, 2, 8, channels=(4, 6, 6, 4), final_conv_channels=(4, 4))
    return VoxelMorph(backbone, integration_steps=2), (torch.randn(1, 1, 8, 8, 8), torch.randn(1, 1, 8, 8, 8))
