//! Renders the Mandelbrot set. Each task borrows one row of a buffer that lives in `main`, and a
//! second scope counts the pixels in the set with results that come back through handles.
//!
//! ```text
//! cargo run --release -p pool-executors --example scoped
//! ```

use pool_executors::{JoinError, ScopedHandle, ThreadPool};

const WIDTH: usize = 78;
const HEIGHT: usize = 31;
const SHADES: &[u8] = b" .:-=+*%";
const INSIDE: u8 = b'@';
const MAX_STEPS: usize = 1000;

fn main() -> anyhow::Result<()> {
    let pool: ThreadPool = pool_executors::cpu_bound()?;
    let mut image: [[u8; WIDTH]; HEIGHT] = [[0; WIDTH]; HEIGHT];

    pool.scope(|scope| {
        for (y, row) in image.iter_mut().enumerate() {
            scope.spawn(move || render(y, row));
        }
    })?;

    let inside: usize = pool.scope(|scope| -> Result<usize, JoinError> {
        let (top, bottom) = image.split_at(HEIGHT / 2);
        let top: ScopedHandle<'_, usize> = scope.submit(|| count_inside(top))?;
        Ok(count_inside(bottom) + top.join()?)
    })??;

    for row in &image {
        println!("{}", String::from_utf8_lossy(row));
    }
    println!("{inside} of {} pixels are in the set", WIDTH * HEIGHT);
    Ok(())
}

fn render(y: usize, row: &mut [u8]) {
    let imaginary: f64 = 2.4 * y as f64 / (HEIGHT - 1) as f64 - 1.2;
    for (x, pixel) in row.iter_mut().enumerate() {
        let real: f64 = 2.8 * x as f64 / (WIDTH - 1) as f64 - 2.1;
        let step = |&(a, b): &(f64, f64)| Some((a * a - b * b + real, 2.0 * a * b + imaginary));
        let escape: Option<usize> = std::iter::successors(Some((0.0, 0.0)), step)
            .take(MAX_STEPS)
            .position(|(a, b)| a * a + b * b > 4.0);
        *pixel = escape.map_or(INSIDE, |steps| SHADES[(steps / 3).min(SHADES.len() - 1)]);
    }
}

fn count_inside(rows: &[[u8; WIDTH]]) -> usize {
    let pixels = rows.as_flattened().iter();
    pixels.filter(|&&pixel| pixel == INSIDE).count()
}
