//! Building a model as tensor code: operators, layers and losses.
//!
//! A [`Tensor`] stands for a value of the graph that a [`Network`] is building. Its operators and methods have PyTorch's
//! semantics and never fail: the network keeps the first fault, with the line of the call that caused it, and
//! [`Network::finish`] returns it.
//!
//! ```
//! use jumar::DType;
//! use jumar::nn::Network;
//!
//! let net = Network::for_training(0);
//! let x = net.input("x", DType::F32, [8, 4]);
//! let hidden = (x - x.mean([0], true)).linear("hidden", 16).relu();
//! let _ = hidden + x;
//! let fault = net.finish().unwrap_err().to_string();
//! assert!(fault.contains(&format!("{}:{}", file!(), line!() - 2)));
//! assert!(fault.ends_with("has shape [8, 4], which does not broadcast with [8, 16]"));
//! ```

mod layers;
mod network;
mod operators;
mod tensor;

pub use layers::Conv;
pub use network::{Init, Model, Network};
pub use operators::Operand;
pub use tensor::Tensor;
