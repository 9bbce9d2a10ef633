//! What a host framework does with a trainer.

use std::sync::{Barrier, Mutex};

use jumar::emulator::Emulator;
use jumar::{DeviceTensor, Format};

use super::*;

#[test]
fn steps_queue_on_the_hosts_stream_and_memory_each_with_its_own_rate() {
    let (emulator, [_, recipe]) = (Emulator::new(CHIPS[0]).unwrap(), recipes());
    let device = Device::on_emulator(&emulator).unwrap();
    let (mut queued, mut waiting) = (trainer(&device, &recipe), trainer(&device, &recipe));
    queued.set_stream(device.stream().unwrap()).unwrap();
    let upload = |(name, tensor)| (name, DeviceTensor::upload(&device, &tensor, Format::Plain).unwrap());
    let on_device: Vec<(String, DeviceTensor)> = batch(0).into_iter().map(upload).collect();
    let addresses: Vec<_> = on_device.iter().map(|(name, tensor)| (name.as_str(), tensor.address())).collect();

    let (before, mut handles) = (emulator.counters(), Vec::new());
    for rate in [0.1, 0.02, 0.003] {
        queued.set_learning_rate(rate).unwrap();
        // SAFETY: the tensors are the batch, and outlive the wait in `state`.
        unsafe { queued.launch_gradients(&addresses) }.unwrap();
        queued.apply_gradients().unwrap();
        handles.push(emulator.counters().live_handles);
    }
    let after = emulator.counters();
    assert_eq!(after.synchronizes, before.synchronizes);
    assert_eq!(handles, [before.live_handles + 3; 3], "the first step makes the side stream and its two events");
    assert_eq!(after.host_copy_bytes - before.host_copy_bytes, 3 * 4);

    for rate in [0.1, 0.02, 0.003] {
        waiting.set_learning_rate(rate).unwrap();
        train(&mut waiting, 0..1);
    }
    assert_eq!(state(&queued), state(&waiting));
    assert_eq!(queued.outputs().unwrap(), waiting.outputs().unwrap());
}

fn line(rows: i64) -> Model {
    let net = Network::for_training(3);
    let x = net.input("x", DType::F32, [rows, 2]);
    net.output("loss", x.linear("fc", 2).tanh().mse_loss(x));
    net.finish().unwrap()
}

#[test]
fn replicas_on_threads_that_average_their_gradients_learn_as_one_batch_does() {
    let (device, recipe) = (device(CHIPS[1]), Recipe::new(Optimizer::adamw(0.1), 0.05).clip_norm(0.1));
    let rows = [0.5, -1.0, 2.0, 0.25, -0.5, 1.5, 1.0, 0.0];
    let batch = |x: &[f32]| {
        Tensors::from([("x".into(), Literal::new(DType::F32, [x.len() as i64 / 2, 2], x.iter().copied()).unwrap())])
    };
    let mut whole = Trainer::new(&device, &line(4), &recipe).unwrap();
    let first = Trainer::new(&device, &line(2), &recipe).unwrap();
    let (shared, barrier) = (Mutex::new([Tensors::new(), Tensors::new()]), Barrier::new(2));
    let all_reduce = |rank: usize, own: Tensors| {
        shared.lock().unwrap()[rank] = own;
        barrier.wait();
        let [left, right] = shared.lock().unwrap().clone();
        barrier.wait();
        let mean = |(name, left): (String, Literal)| {
            let means = numbers(&left).into_iter().zip(numbers(&right[&name])).map(|(a, b)| (a + b) / 2.0);
            (name, Literal::new(DType::F32, &left.ty().shape, means).unwrap())
        };
        left.into_iter().map(mean).collect::<Tensors>()
    };

    let learnt = std::thread::scope(|scope| {
        let ranks = [(1, first.replica(1).unwrap()), (0, first)].map(|(rank, mut trainer)| {
            let (half, all_reduce) = (batch(&rows[4 * rank..][..4]), &all_reduce);
            scope.spawn(move || {
                for _ in 0..5 {
                    trainer.compute_gradients(&half).unwrap();
                    trainer.set_gradients(&all_reduce(rank, trainer.gradients().unwrap())).unwrap();
                    trainer.apply_gradients().unwrap();
                }
                trainer.weights().unwrap()
            })
        });
        ranks.map(|rank| rank.join().unwrap())
    });
    for _ in 0..5 {
        whole.step(&batch(&rows)).unwrap();
    }
    assert_eq!(learnt[0], learnt[1]);
    for (name, weight) in whole.weights().unwrap() {
        assert!(numbers(&weight).iter().zip(numbers(&learnt[0][&name])).all(|(a, b)| (a - b).abs() < 1e-5), "{name}");
    }
}

#[test]
fn the_update_reads_what_the_host_leaves_in_the_gradient_buffer() {
    let device = device(CHIPS[0]);
    let mut sender = trainer(&device, &recipes()[0]);
    let (mut receiver, stream) = (sender.replica(0).unwrap(), device.stream().unwrap());
    sender.compute_gradients(&batch(0)).unwrap();
    receiver.compute_gradients(&batch(1)).unwrap();
    let ((source, length), (target, _)) = (sender.gradient_buffer(), receiver.gradient_buffer());
    // SAFETY: both buffers have this length, and the trainers outlive the wait.
    unsafe { stream.bind().unwrap().copy(target, source, 4 * length) }.unwrap();
    stream.synchronize().unwrap();
    let [sent, received] = [sender, receiver].map(|mut trainer| {
        trainer.apply_gradients().unwrap();
        trainer.weights().unwrap().into_iter().filter(|(name, _)| !name.contains("running")).collect::<Tensors>()
    });
    assert_eq!(sent, received);
}

#[test]
fn dropping_a_trainer_with_work_queued_frees_everything() {
    let emulator = Emulator::new(CHIPS[1]).unwrap();
    train(&mut trainer(&Device::on_emulator(&emulator).unwrap(), &recipes()[0]), 0..1);
    assert_eq!((emulator.counters().live_bytes, emulator.counters().live_handles), (0, 0));
}
