//! A live view of a pool as its load rises past what it can do, and falls again. `q` ends it.

use std::collections::VecDeque;
use std::f64::consts::TAU;
use std::sync::mpsc::{self, Receiver};
use std::thread;
use std::time::{Duration, Instant};

use pool_core::{PoolHandle, Reason, Stats, ThreadPool, WorkerInfo};
use pool_monitor::{Alarms, Latency, Monitor, Reading, Watched};
use pool_queues::LinkedQueue;
use ratatui::crossterm::event::{self, KeyCode};
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::{Color, Stylize};
use ratatui::text::{Line, Span};
use ratatui::widgets::{Block, LineGauge, Paragraph, Sparkline, Wrap};
use ratatui::{DefaultTerminal, Frame};

const FRAME: Duration = Duration::from_millis(250);
const WAVE: Duration = Duration::from_secs(20);
const PEAK_RATE: f64 = 700.0;
const CAPACITY: usize = 100;

struct View {
    pool: PoolHandle,
    watched: Watched,
    cpus: usize,
    /// Newest first, each with its rejections.
    readings: VecDeque<(Reading, u64)>,
    alarms: VecDeque<String>,
}

fn main() -> anyhow::Result<()> {
    let (raised, alarms) = mpsc::channel::<String>();
    // Each frame makes its own round.
    let monitor: Monitor = Monitor::builder()
        .period(Duration::MAX)
        .on_alarm(move |alarm| _ = raised.send(alarm.to_string()))
        .start()?;
    let pool: ThreadPool = monitor.watch(
        ThreadPool::builder(LinkedQueue::bounded(CAPACITY))
            .name("demo")
            .core_size(6)
            .max_size(16)
            .keep_alive(Duration::from_secs(1)),
    )?;
    let watched: Watched = monitor.pool("demo").expect("it was just built");
    watched.set_alarms(Alarms {
        silence: WAVE / 2,
        ..Alarms::default()
    })?;
    let mut view: View = View {
        pool: pool.handle(),
        watched,
        cpus: thread::available_parallelism()?.get(),
        readings: VecDeque::new(),
        alarms: VecDeque::new(),
    };
    let handle: PoolHandle = pool.handle();
    thread::spawn(move || submit_in_waves(&handle));

    let outcome: anyhow::Result<()> = view.run(&mut ratatui::try_init()?, &monitor, &alarms);
    ratatui::restore();
    pool.shutdown_now();
    outcome
}

fn submit_in_waves(pool: &PoolHandle) {
    let (start, mut submitted): (Instant, u64) = (Instant::now(), 0);
    loop {
        // The integral of a rate that swings between nothing and the peak.
        let (time, wave): (f64, f64) = (start.elapsed().as_secs_f64(), WAVE.as_secs_f64());
        let due: f64 = PEAK_RATE / 2.0 * (time - wave / TAU * (TAU * time / wave).sin());
        while submitted < due as u64 {
            submitted += 1;
            let work: Duration = Duration::from_millis(10 + submitted * 7 % 41);
            let outcome = pool.execute(move || thread::sleep(work));
            if outcome.is_err_and(|it| it.reason() == Reason::ShutDown) {
                return;
            }
        }
        thread::sleep(Duration::from_millis(5));
    }
}

impl View {
    fn run(
        &mut self,
        terminal: &mut DefaultTerminal,
        monitor: &Monitor,
        alarms: &Receiver<String>,
    ) -> anyhow::Result<()> {
        loop {
            let rejected: u64 = self.watched.reading().stats.rejected;
            monitor.refresh();
            let reading: Reading = self.watched.reading();
            let rejected: u64 = reading.stats.rejected - rejected;
            self.readings.push_front((reading, rejected));
            self.readings.truncate(200);
            alarms.try_iter().for_each(|it| self.alarms.push_front(it));
            self.alarms.truncate(3);
            terminal.draw(|frame| self.draw(frame))?;

            let next: Instant = Instant::now() + FRAME;
            while event::poll(next.saturating_duration_since(Instant::now()))? {
                let key = event::read()?.as_key_press_event();
                if key.is_some_and(|it| matches!(it.code, KeyCode::Char('q' | 'c') | KeyCode::Esc))
                {
                    return Ok(());
                }
            }
        }
    }

    fn draw(&self, frame: &mut Frame<'_>) {
        let (height, rest) = (Constraint::Length, Constraint::Fill(1));
        let [top, upper, lower, advice, alarms] =
            Layout::vertical([height(3), rest, rest, height(5), height(5)]).areas(frame.area());
        let halves = |area: Rect| Layout::horizontal([rest; 2]).areas::<2>(area);
        let stats: &Stats = &self.readings[0].0.stats;

        let [left, right] = halves(top);
        let dot = |worker: &WorkerInfo| match worker.is_active {
            true => "● ".green(),
            false => "○ ".dark_gray(),
        };
        let dots: Vec<Span<'_>> = self.pool.workers().iter().map(dot).collect();
        let title: String = format!(
            "workers: {} busy of {}, max {}",
            stats.active, stats.pool_size, stats.max_size
        );
        frame.render_widget(Paragraph::new(Line::from(dots)).block(titled(&title)), left);
        let queue: LineGauge<'_> = LineGauge::default()
            .ratio((stats.queued as f64 / CAPACITY as f64).min(1.0))
            .filled_symbol("█")
            .filled_style(Color::Yellow)
            .block(titled(&format!("queue: {} of {CAPACITY}", stats.queued)));
        frame.render_widget(queue, right);

        let rate =
            |count: u64, it: &Reading| (count as f64 / it.interval.max(FRAME).as_secs_f64()) as u64;
        let p99 = |times: &Latency| times.quantile(0.99).unwrap_or_default().as_millis() as u64;
        let [left, right] = halves(upper);
        self.chart(frame, left, "completed a second", Color::Green, |it, _| {
            rate(it.run_time.count(), it)
        });
        self.chart(
            frame,
            right,
            "rejected a second",
            Color::Red,
            |it, count| rate(count, it),
        );
        let [left, right] = halves(lower);
        self.chart(frame, left, "p99 run time, ms", Color::Cyan, |it, _| {
            p99(&it.run_time)
        });
        self.chart(
            frame,
            right,
            "p99 queue wait, ms",
            Color::Yellow,
            |it, _| p99(&it.queue_wait),
        );

        let sizes = (self.watched.load())
            .map(|it| it.advice(self.cpus, Duration::from_millis(200)).to_string());
        let sizes: Paragraph<'_> =
            Paragraph::new(sizes.unwrap_or_default()).wrap(Wrap { trim: true });
        frame.render_widget(sizes.block(titled("advice")), advice);
        let lines: Vec<Line<'_>> = self.alarms.iter().map(Line::raw).collect();
        let block: Block<'_> = titled("alarms").title_bottom(" q quits ");
        frame.render_widget(Paragraph::new(lines).block(block), alarms);
    }

    fn chart(
        &self,
        frame: &mut Frame<'_>,
        area: Rect,
        title: &str,
        color: Color,
        value: impl Fn(&Reading, u64) -> u64,
    ) {
        let values: Vec<u64> = (self.readings.iter().take(area.width.into()))
            .map(|(reading, rejected)| value(reading, *rejected))
            .collect();
        let now: u64 = values.first().copied().unwrap_or(0);
        let chart: Sparkline<'_> = Sparkline::default()
            .block(titled(&format!("{title}: {now}")))
            .direction(ratatui::widgets::RenderDirection::RightToLeft)
            .data(&values)
            .style(color);
        frame.render_widget(chart, area);
    }
}

fn titled(title: &str) -> Block<'static> {
    Block::bordered().title(format!(" {title} "))
}
