//! ResNet-18, with torchvision's names for its weights.

use jumar::DType;
use jumar::nn::{Conv, Model, Network, Tensor};

pub fn resnet18(batch: i64, side: i64) -> jumar::Result<Model> {
    let net = Network::for_training(0);
    let images = net.input("images", DType::F32, [batch, 3, side, side]);
    let mut x = images.conv("conv1", conv(64, 7, 2)).batch_norm("bn1").relu().max_pool2d(3, 2, 1);
    for (layer, channels, stride) in [(1, 64, 1), (2, 128, 2), (3, 256, 2), (4, 512, 2)] {
        x = block(x, &format!("layer{layer}.0"), channels, stride);
        x = block(x, &format!("layer{layer}.1"), channels, 1);
    }
    let logits = x.mean([2, 3], false).linear("fc", 1000);
    net.output("loss", logits.cross_entropy(net.input("labels", DType::I64, [batch])));
    net.finish()
}

fn block<'n>(x: Tensor<'n>, name: &str, channels: i64, stride: i64) -> Tensor<'n> {
    let part = |part: &str| format!("{name}.{part}");
    let y = x.conv(&part("conv1"), conv(channels, 3, stride)).batch_norm(&part("bn1")).relu();
    let y = y.conv(&part("conv2"), conv(channels, 3, 1)).batch_norm(&part("bn2"));
    if stride == 1 {
        return (y + x).relu();
    }
    (y + x.conv(&part("downsample.0"), conv(channels, 1, stride)).batch_norm(&part("downsample.1"))).relu()
}

fn conv(channels: i64, kernel: i64, stride: i64) -> Conv {
    Conv::new(channels, kernel).stride(stride).padding(kernel / 2).without_bias()
}
