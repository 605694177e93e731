//! The line protocol and the timed loops for iceoryx2. bench/peers/README.md describes both.

mod link;
mod payload;

use link::Link;
use payload::Sizes;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

const LEAD_NS: u64 = 200_000;

#[derive(Clone, Copy, PartialEq)]
enum Mode {
    Poll,
    Block,
    Stream,
    Mixed,
    Paced { period_ns: u64 },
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
    sizes: Option<Sizes>,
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
        self.send_value(self.sent)
    }

    #[inline(always)]
    fn send_value(&mut self, value: u64) -> Result<()> {
        self.link
            .send(|bytes| payload::fill(bytes, value), self.job.bytes)
    }

    fn receive(&mut self) -> Result<()> {
        self.received += 1;
        match payload::checked(self.link.receive()?)? {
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

    /// Moves n messages of mixed sizes to the echo, and a plain one back.
    fn mixed(&mut self, n: u64) -> Result<()> {
        let sizes = self.sizes.as_ref().ok_or("no sizes were read")?;
        if self.job.driver {
            for number in self.sent + 1..self.sent + 1 + n {
                self.link.send(
                    |bytes| payload::fill_mixed(bytes, number),
                    sizes.of(number + 1),
                )?;
            }
            self.sent += n;
            return self.receive();
        }
        for number in self.received + 1..self.received + 1 + n {
            if !payload::is_mixed(self.link.receive()?, sizes.of(number), number) {
                return Err(format!("message {number} is not what was sent").into());
            }
        }
        self.received += n;
        self.send()
    }

    fn run(&mut self, n: u64) -> Result<()> {
        match self.job.mode {
            Mode::Stream => self.stream(n),
            Mode::Mixed => self.mixed(n),
            _ => (0..n).try_for_each(|_| self.stream(1)),
        }
    }

    fn paced(&mut self, n: u64, period_ns: u64) -> Result<Vec<u64>> {
        self.run(1)?;
        if !self.job.driver {
            return (0..n)
                .map(|_| payload::checked(self.link.receive()?).map(|due| now() - due))
                .collect();
        }
        let mut due = now();
        for _ in 0..n {
            due += period_ns;
            std::thread::sleep(std::time::Duration::from_nanos(
                (due - LEAD_NS).saturating_sub(now()),
            ));
            while now() < due {}
            self.send_value(due)?;
        }
        Ok(Vec::new())
    }

    fn slice(&mut self, n: u64) -> Result<Vec<u64>> {
        if let Mode::Paced { period_ns } = self.job.mode {
            return self.paced(n, period_ns);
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
        "mixed" => Mode::Mixed,
        "paced" => Mode::Paced {
            period_ns: 1_000_000,
        },
        "paced20k" => Mode::Paced { period_ns: 50_000 },
        "start" => Mode::Start,
        _ => return Err(format!("no mode {mode}").into()),
    };
    let job = Job {
        driver: side == "driver",
        mode,
        bytes: bytes.parse()?,
        dir: dir.clone(),
    };
    let sizes = (mode == Mode::Mixed)
        .then(|| Sizes::read(dir))
        .transpose()?;
    let first_bytes = match &sizes {
        Some(sizes) if job.driver => sizes.of(1),
        _ => job.bytes,
    };
    let mut side = Side {
        link: Link::open(&job, first_bytes)?,
        sizes,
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
