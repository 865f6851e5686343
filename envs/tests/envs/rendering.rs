//! Pictures of native envs.

use thorndike_envs::native::CartPole;
use thorndike_envs::*;

use crate::saving::{builders, play};

#[test]
fn every_native_env_draws_its_own_state_on_any_thread_and_changes_no_result() {
    for builder in builders() {
        let mut inline = builder.start().unwrap();
        let mut threaded = builder.clone().workers(Some(3)).start().unwrap();
        let mut undrawn = builder.start().unwrap();
        let (first, start) = (inline.render(2).unwrap(), inline.last().observations.clone());
        let seen = |batch: &Batch| {
            let row = batch.row(2);
            (row.all::<f32>().to_vec(), row.all::<u8>().to_vec(), row.all::<u32>().to_vec())
        };
        while seen(&inline.last().observations) == seen(&start) {
            let [a, b, c] = [&mut inline, &mut threaded, &mut undrawn].map(|envs| play(envs, 7));
            assert!(a == c && b == c);
        }
        let later = inline.render(2).unwrap();
        assert!(later != first && later == threaded.render(2).unwrap());
        assert!(play(&mut threaded, 5) == play(&mut undrawn, 5));
        assert_eq!(inline.render(4).unwrap_err().to_string(), "there is no env 4 among 4");
    }
}

#[test]
fn the_cart_is_drawn_where_it_is() {
    let mut envs = VecEnv::builder(|| CartPole::default().build()).start().unwrap();
    let left = Batch::zeros(envs.action_layout(), 1);
    (0..7).for_each(|_| assert!(envs.step(&left).unwrap().episodes.is_empty()));
    let frame = envs.render(0).unwrap();
    let is_blue = |pixel: &[u8]| pixel[2] > 180 && pixel[0] < 60;
    let cart = frame.pixels.chunks(3).enumerate().filter(|(_, pixel)| is_blue(pixel));
    let columns: Vec<_> = cart.map(|(at, _)| (at % frame.width) as f32 + 0.5).collect();
    // The picture is six units wide, at 100 pixels each.
    let drawn = columns.iter().sum::<f32>() / columns.len() as f32 / 100.0 - 3.0;
    assert!((drawn - envs.last().observations.values::<f32>()[0]).abs() < 0.01);
    assert_eq!(frame.frames_per_second, 50.0);
}
