//! The line protocol and the timed loops for iceoryx2. bench/peers/README.md describes both.

mod link;

use link::Link;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

const PERIOD_NS: u64 = 1_000_000;
const LEAD_NS: u64 = 200_000;

#[derive(Clone, Copy, PartialEq)]
enum Mode {
    Poll,
    Block,
    Stream,
    Paced,
    Start,
}

struct Job {
    driver: bool,
    mode: Mode,
    bytes: usize,
    dir: String,
}

struct Side {
    job: Job,
    link: Link,
    sent: u64,
    received: u64,
}

fn now() -> u64 {
    let mut time = libc::timespec {
        tv_sec: 0,
        tv_nsec: 0,
    };
    // SAFETY: time is a valid place to write to.
    unsafe { libc::clock_gettime(libc::CLOCK_MONOTONIC, &mut time) };
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}

impl Side {
    fn send(&mut self) -> Result<()> {
        self.sent += 1;
        self.link.send(self.sent)
    }

    fn receive(&mut self) -> Result<()> {
        self.received += 1;
        match self.link.receive()? {
            value if value == self.received => Ok(()),
            value => Err(format!("got message {value} in place of {}", self.received).into()),
        }
    }

    /// Moves n messages to the echo, and one back.
    fn stream(&mut self, n: u64) -> Result<()> {
        if self.job.driver {
            (0..n).try_for_each(|_| self.send())?;
            self.receive()
        } else {
            (0..n).try_for_each(|_| self.receive())?;
            self.send()
        }
    }

    fn run(&mut self, n: u64) -> Result<()> {
        match self.job.mode {
            Mode::Stream => self.stream(n),
            _ => (0..n).try_for_each(|_| self.stream(1)),
        }
    }

    fn paced(&mut self, n: u64) -> Result<Vec<u64>> {
        self.run(1)?;
        if !self.job.driver {
            return (0..n)
                .map(|_| self.link.receive().map(|due| now() - due))
                .collect();
        }
        let mut due = now();
        for _ in 0..n {
            due += PERIOD_NS;
            std::thread::sleep(std::time::Duration::from_nanos(
                (due - LEAD_NS).saturating_sub(now()),
            ));
            while now() < due {}
            self.link.send(due)?;
        }
        Ok(Vec::new())
    }

    fn slice(&mut self, n: u64) -> Result<Vec<u64>> {
        if self.job.mode == Mode::Paced {
            return self.paced(n);
        }
        self.run(n / 16 + 1)?;
        let start = now();
        self.run(n)?;
        let elapsed = now() - start;
        Ok(vec![elapsed])
    }
}

fn main() -> Result<()> {
    let arguments: Vec<String> = std::env::args().collect();
    let [_, side, mode, bytes, dir, _variant] = &arguments[..] else {
        return Err("usage: SIDE MODE BYTES DIR VARIANT".into());
    };
    let mode = match mode.as_str() {
        "poll" => Mode::Poll,
        "block" => Mode::Block,
        "stream" => Mode::Stream,
        "paced" => Mode::Paced,
        "start" => Mode::Start,
        _ => return Err(format!("no mode {mode}").into()),
    };
    let job = Job {
        driver: side == "driver",
        mode,
        bytes: bytes.parse()?,
        dir: dir.clone(),
    };
    let mut side = Side {
        link: Link::open(&job)?,
        job,
        sent: 0,
        received: 0,
    };
    let version = include_str!("../Cargo.toml")
        .lines()
        .find_map(|line| line.strip_prefix("iceoryx2 = "));
    println!(
        "{}",
        version
            .ok_or("iceoryx2 is not pinned")?
            .trim_matches(['"', '='])
    );

    // A subscriber is connected once it exists, so there is nothing to wait for.
    if mode == Mode::Start && side.job.driver {
        side.send()?;
    } else if mode == Mode::Start {
        side.receive()?;
        println!("{}", now());
    }
    for line in std::io::stdin().lines() {
        let times: Vec<String> = side
            .slice(line?.parse()?)?
            .iter()
            .map(u64::to_string)
            .collect();
        println!("{}", times.join(" "));
    }
    Ok(())
}
