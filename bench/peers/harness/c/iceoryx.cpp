// iceoryx, through its untyped publisher and subscriber.
#include <unistd.h>

#include <iceoryx_hoofs/log/logmanager.hpp>
#include <iceoryx_posh/popo/untyped_publisher.hpp>
#include <iceoryx_posh/popo/untyped_subscriber.hpp>
#include <iceoryx_posh/popo/wait_set.hpp>
#include <iceoryx_posh/runtime/posh_runtime.hpp>
#include <iceoryx_versions.hpp>
#include <optional>
#include <string>

#define HAS_MIXED
#include "harness.h"

using namespace iox::popo;

static std::optional<UntypedPublisher> publisher;
static std::optional<UntypedSubscriber> subscriber;
static std::optional<WaitSet<1>> waitset;
static void *loaned;
static const void *held;

static iox::capro::IdString_t id(const std::string &name) { return {iox::cxx::TruncateToCapacity, name}; }

// loan borrows the chunk for the next message.
static void loan() {
    auto chunk = publisher->loan(job.mode == MIXED && job.driver ? size_of(sent + 1) : job.bytes);
    require(!chunk.has_error());
    loaned = chunk.value();
}

static const char *peer_open() {
    iox::log::LogManager::GetLogManager().SetDefaultLogLevel(iox::log::LogLevel::kError,
                                                             iox::log::LogLevelOutput::kHideLogLevel);
    iox::runtime::PoshRuntime::initRuntime(id("peers-" + std::to_string(getpid())));
    PublisherOptions sending;
    SubscriberOptions receiving;
    if (job.streams || job.period_ns) {
        sending.subscriberTooSlowPolicy = ConsumerTooSlowPolicy::WAIT_FOR_CONSUMER;
        receiving.queueFullPolicy = QueueFullPolicy::BLOCK_PRODUCER;
    } else {
        receiving.queueCapacity = 1;
    }
    subscriber.emplace(iox::capro::ServiceDescription{id(job.dir), "to", id(job.driver ? "driver" : "echo")}, receiving);
    publisher.emplace(iox::capro::ServiceDescription{id(job.dir), "to", id(job.driver ? "echo" : "driver")}, sending);
    if (job.sleeps) require(!waitset.emplace().attachState(*subscriber, SubscriberState::HAS_DATA).has_error());
    loan();
    return ICEORYX_LATEST_RELEASE_VERSION;
}

static void peer_connect() {
    while (!publisher->hasSubscribers()) usleep(50);
}

static inline void peer_send(uint64_t value) {
    fill(loaned, value);
    publisher->publish(loaned);
    loan();
}

static inline void peer_send_mixed(uint64_t number) {
    fill_mixed(loaned, number);
    publisher->publish(loaned);
    loan();
}

// take releases the last chunk, and waits for the next.
static inline const void *take() {
    if (held) subscriber->release(held);
    for (;;) {
        auto chunk = subscriber->take();
        if (!chunk.has_error()) return held = chunk.value();
        require(chunk.get_error() == ChunkReceiveResult::NO_CHUNK_AVAILABLE);
        if (job.sleeps) waitset->wait();
    }
}

static inline uint64_t peer_receive() { return checked(take()); }

static inline void peer_receive_mixed(uint64_t number) {
    const void *payload = take();
    check_mixed(payload, iox::mepoo::ChunkHeader::fromUserPayload(payload)->userPayloadSize(), number);
}

static void peer_close() {
    waitset.reset();
    subscriber.reset();
    publisher.reset();
}
