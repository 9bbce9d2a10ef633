//! Training a [`Model`](crate::nn::Model) with no host framework, or under one. `docs/rust.md` is the guide.
//!
//! A [`Trainer`] compiles forward, backward and the optimiser's update into one program, and keeps the weights on the
//! device in the formats that the kernels take.
//!
//! ```
//! use jumar::nn::Network;
//! use jumar::train::{Optimizer, Recipe, Trainer};
//! use jumar::{Chip, DType, Device, Literal, Tensors};
//!
//! let net = Network::for_training(0);
//! let (x, y) = (net.input("x", DType::F32, [4, 1]), net.input("y", DType::F32, [4, 1]));
//! net.output("loss", x.linear("line", 1).mse_loss(y));
//!
//! let recipe = Recipe::new(Optimizer::sgd(0.5), 0.1);
//! let mut trainer = Trainer::new(&Device::open(Chip::default())?, &net.finish()?, &recipe)?;
//! let column = |values: [f32; 4]| Literal::new(DType::F32, [4, 1], values);
//! let batch = Tensors::from([("x".into(), column([-1., 0., 1., 2.])?), ("y".into(), column([-1., 1., 3., 5.])?)]);
//! for _ in 0..50 {
//!     trainer.step(&batch)?;
//! }
//! let slope = trainer.weights()?["line.weight"].elements().next().unwrap().as_f64();
//! assert!((slope - 2.0).abs() < 1e-3);
//! # Ok::<(), jumar::Error>(())
//! ```

mod autocast;
mod checkpoint;
mod layout;
mod recipe;
mod runner;
mod saturation;
mod state;
mod step;
mod trainer;
mod update;

pub use recipe::{Optimizer, Recipe};
pub use trainer::{Evaluator, Trainer};
