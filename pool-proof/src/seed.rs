use fastrand::Rng;

/// The generator of one numbered case, which can be replayed without those before it.
pub fn case_rng(seed: u64, case: u64) -> Rng {
    Rng::with_seed(Rng::with_seed(seed).u64(..) ^ case).fork()
}

/// One of `choices`, which must not be empty.
pub fn pick<T: Copy>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())]
}
