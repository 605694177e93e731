//! One side's publisher and subscriber, with an event each way if it blocks.

use std::mem::MaybeUninit;
use std::path::Path as StdPath;

use iceoryx2::port::{
    listener::Listener, notifier::Notifier, publisher::Publisher, subscriber::Subscriber,
};
use iceoryx2::prelude::*;
use iceoryx2::{sample::Sample, sample_mut_uninit::SampleMutUninit};

use crate::{Job, Mode, Result};

type Ipc = ipc::Service;

pub struct Link {
    loaned: Option<SampleMutUninit<Ipc, [MaybeUninit<u8>], ()>>,
    held: Option<Sample<Ipc, [u8], ()>>,
    publisher: Publisher<Ipc, [u8], ()>,
    subscriber: Subscriber<Ipc, [u8], ()>,
    events: Option<(Notifier<Ipc>, Listener<Ipc>)>,
    _node: Node<Ipc>,
}

impl Link {
    /// Opens the ports, and loans the first message's bytes.
    pub fn open(job: &Job, first_bytes: usize) -> Result<Self> {
        set_log_level(LogLevel::Error);
        let mut config = Config::default();
        config.global.set_root_path(&Path::new(job.dir.as_bytes())?);
        let name = StdPath::new(&job.dir)
            .file_name()
            .ok_or("the directory has no name")?;
        config.global.prefix = FileName::new(format!("{}-", name.display()).as_bytes())?;
        let node = NodeBuilder::new()
            .config(&config)
            .signal_handling_mode(SignalHandlingMode::Disabled)
            .create::<Ipc>()?;

        let queue = match job.mode {
            Mode::Stream | Mode::Mixed => 4096,
            Mode::Paced { .. } => 256,
            _ => 1,
        };
        let (driver, echo) = (ServiceName::new("driver")?, ServiceName::new("echo")?);
        let (inbound, outbound) = if job.driver {
            (driver, echo)
        } else {
            (echo, driver)
        };
        let samples = |name| {
            node.service_builder(name)
                .publish_subscribe::<[u8]>()
                .payload_alignment(Alignment::ALIGN_8)
                .max_publishers(1)
                .max_subscribers(1)
                .history_size(0)
                .subscriber_max_buffer_size(queue)
                .enable_safe_overflow(queue == 1)
                .open_or_create()
        };
        let subscriber = samples(&inbound)?.subscriber_builder().create()?;
        let publisher = samples(&outbound)?
            .publisher_builder()
            .initial_max_slice_len(job.bytes)
            .backpressure_strategy(BackpressureStrategy::RetryUntilDelivered)
            .create()?;
        let event = |name| {
            node.service_builder(name)
                .event()
                .event_id_max_value(1)
                .open_or_create()
        };
        let events = match job.mode {
            Mode::Poll | Mode::Stream | Mode::Mixed => None,
            _ => Some((
                event(&outbound)?.notifier_builder().create()?,
                event(&inbound)?.listener_builder().create()?,
            )),
        };
        let loaned = Some(publisher.loan_slice_uninit(first_bytes)?);
        Ok(Self {
            loaned,
            held: None,
            publisher,
            subscriber,
            events,
            _node: node,
        })
    }

    /// Fills and sends the sample that is on loan, and loans the next.
    #[inline(always)]
    pub fn send(
        &mut self,
        fill: impl FnOnce(&mut [MaybeUninit<u8>]),
        next_bytes: usize,
    ) -> Result<()> {
        let mut sample = self.loaned.take().ok_or("an earlier loan failed")?;
        fill(sample.payload_mut());
        // SAFETY: the receiver reads only the bytes just written.
        unsafe { sample.assume_init() }.send()?;
        if let Some((notifier, _)) = &self.events {
            notifier.notify()?;
        }
        self.loaned = Some(self.publisher.loan_slice_uninit(next_bytes)?);
        Ok(())
    }

    /// Releases the last payload, and returns the next.
    #[inline(always)]
    pub fn receive(&mut self) -> Result<&[u8]> {
        self.held = None;
        loop {
            if let Some(sample) = self.subscriber.receive()? {
                return Ok(self.held.insert(sample).payload());
            }
            if let Some((_, listener)) = &self.events {
                listener.blocking_wait(|_| {})?;
            }
        }
    }
}
