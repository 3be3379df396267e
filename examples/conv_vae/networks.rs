//! The encoder and the decoder, as any user of Burn would write them.

use burn::nn::conv::{Conv2d, Conv2dConfig, ConvTranspose2d, ConvTranspose2dConfig};
use burn::nn::{Linear, LinearConfig, PaddingConfig2d};
use burn::prelude::*;
use burn::tensor::activation::{relu, softplus};

pub const SIDE: usize = 16;
pub const LATENT: usize = 6;
/// The channels after each of two convolutions, each of which halves the side.
const CHANNELS: [usize; 2] = [8, 16];
const SMALLEST: usize = SIDE / 4;
const FEATURES: usize = CHANNELS[1] * SMALLEST * SMALLEST;

#[derive(Module, Debug)]
pub struct Encoder<B: Backend> {
    first: Conv2d<B>,
    second: Conv2d<B>,
    loc: Linear<B>,
    scale: Linear<B>,
}

impl<B: Backend> Encoder<B> {
    pub fn new(device: &B::Device) -> Self {
        let halving = |channels: [usize; 2]| {
            let config = Conv2dConfig::new(channels, [4, 4]).with_stride([2, 2]);
            config.with_padding(PaddingConfig2d::Explicit(1, 1, 1, 1)).init(device)
        };
        Self {
            first: halving([1, CHANNELS[0]]),
            second: halving(CHANNELS),
            loc: LinearConfig::new(FEATURES, LATENT).init(device),
            scale: LinearConfig::new(FEATURES, LATENT).init(device),
        }
    }

    /// The mean and the scale of each image's code.
    pub fn forward(&self, images: Tensor<B, 3>) -> (Tensor<B, 2>, Tensor<B, 2>) {
        let hidden: Tensor<B, 4> = relu(self.first.forward(images.unsqueeze_dim(1)));
        let features: Tensor<B, 2> = relu(self.second.forward(hidden)).flatten(1, 3);
        (self.loc.forward(features.clone()), softplus(self.scale.forward(features), 1.0) + 1e-4)
    }
}

#[derive(Module, Debug)]
pub struct Decoder<B: Backend> {
    spread: Linear<B>,
    first: ConvTranspose2d<B>,
    second: ConvTranspose2d<B>,
}

impl<B: Backend> Decoder<B> {
    pub fn new(device: &B::Device) -> Self {
        let doubling = |channels: [usize; 2]| {
            let config = ConvTranspose2dConfig::new(channels, [4, 4]).with_stride([2, 2]);
            config.with_padding([1, 1]).init(device)
        };
        Self {
            spread: LinearConfig::new(LATENT, FEATURES).init(device),
            first: doubling([CHANNELS[1], CHANNELS[0]]),
            second: doubling([CHANNELS[0], 1]),
        }
    }

    /// The logit of each pixel.
    pub fn forward(&self, codes: Tensor<B, 2>) -> Tensor<B, 3> {
        let [rows, _] = codes.dims();
        let features: Tensor<B, 2> = relu(self.spread.forward(codes));
        let small: Tensor<B, 4> = features.reshape([rows, CHANNELS[1], SMALLEST, SMALLEST]);
        self.second.forward(relu(self.first.forward(small))).squeeze_dim(1)
    }
}
