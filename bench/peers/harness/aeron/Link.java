import io.aeron.Aeron;
import io.aeron.ExclusivePublication;
import io.aeron.Image;
import io.aeron.Publication;
import io.aeron.Subscription;
import io.aeron.driver.MediaDriver;
import io.aeron.driver.ThreadingMode;
import io.aeron.logbuffer.BufferClaim;
import io.aeron.logbuffer.FragmentHandler;
import io.aeron.logbuffer.Header;
import java.util.concurrent.locks.LockSupport;
import org.agrona.CloseHelper;
import org.agrona.DirectBuffer;
import org.agrona.concurrent.BackoffIdleStrategy;
import org.agrona.concurrent.IdleStrategy;
import org.agrona.concurrent.NoOpIdleStrategy;

/** One side's exclusive publication and its image of the other side's. */
final class Link implements FragmentHandler, AutoCloseable {
    /** Whether the echo runs the media driver in its own thread, between polls. */
    private static final boolean EMBEDDED = Boolean.getBoolean("harness.embedded");
    private static final int FRAGMENT_LIMIT = 4096;
    /** A stream's receiver pauses PAUSES times after a poll that gives fewer than FEW messages. */
    private static final int FEW = 32, PAUSES = 64;

    private final MediaDriver mediaDriver;
    private final Aeron aeron;
    private final Subscription subscription;
    private final ExclusivePublication publication;
    private final BufferClaim claim = new BufferClaim();
    private final IdleStrategy idle;
    private final boolean receivesMixed;
    private Image image;

    /** How many messages have come, and the value that the last one repeated. */
    long received, value;
    /** Whether each message's value must be its number. */
    boolean numbered = true;

    Link(boolean driver, String mode, String dir, String parameters) {
        receivesMixed = !driver && mode.equals("mixed");
        idle = switch (mode) {
            case "poll", "stream", "mixed" -> NoOpIdleStrategy.INSTANCE;
            // Aeron has no blocking receive. Backing off to a park is what it offers instead.
            default -> new BackoffIdleStrategy();
        };
        Aeron.Context context = new Aeron.Context().preTouchMappedMemory(parameters.contains("sparse=false"));
        if (EMBEDDED && !driver) {
            mediaDriver = MediaDriver.launch(new MediaDriver.Context().threadingMode(ThreadingMode.INVOKER));
            context.useConductorAgentInvoker(true).driverAgentInvoker(mediaDriver.sharedAgentInvoker());
        } else {
            mediaDriver = null;
        }
        aeron = Aeron.connect(context);
        String channel = "aeron:ipc?" + parameters;
        // An earlier pair's publications linger in the driver, so each pair has its own streams.
        int streams = 2 * dir.hashCode();
        subscription = aeron.addSubscription(channel, streams + (driver ? 0 : 1));
        publication = aeron.addExclusivePublication(channel, streams + (driver ? 1 : 0));
    }

    /** Waits until a message that is sent will arrive. */
    void connect() {
        while (!publication.isConnected()) {
            awaitSetUp();
        }
        if (mediaDriver != null) {
            // The other side cannot finish starting unless the media driver runs.
            findImage();
        }
    }

    private void findImage() {
        while (subscription.imageCount() == 0) {
            awaitSetUp();
        }
        image = subscription.imageAtIndex(0);
    }

    private void awaitSetUp() {
        if (mediaDriver != null) {
            mediaDriver.sharedAgentInvoker().invoke();
            aeron.conductorAgentInvoker().invoke();
        }
        LockSupport.parkNanos(50_000);
    }

    void send(long word) {
        claim(Payload.FIXED_BYTES);
        Payload.fill(claim.buffer(), claim.offset(), word);
        claim.commit();
    }

    void sendMixed(long number) {
        int size = Payload.sizeOf(number);
        claim(size);
        Payload.fillMixed(claim.buffer(), claim.offset(), size, number);
        claim.commit();
    }

    private void claim(int size) {
        for (long result; (result = publication.tryClaim(size, claim)) < 0; ) {
            awaitRoom(result);
        }
    }

    private void awaitRoom(long result) {
        if (result == Publication.CLOSED || result == Publication.MAX_POSITION_EXCEEDED) {
            throw new IllegalStateException(Publication.errorString(result));
        }
        // Only the media driver can make room, and it may need this CPU.
        if (mediaDriver != null) {
            mediaDriver.sharedAgentInvoker().invoke();
        } else {
            Thread.yield();
        }
    }

    void receive(long n) {
        if (image == null) {
            findImage();
        }
        for (long end = received + n; received < end; ) {
            idle.idle(image.poll(this, (int) Math.min(end - received, FRAGMENT_LIMIT)));
        }
    }

    /** Receives n messages of a stream. Pausing keeps it off the cache line that the sender is writing. */
    void receiveStream(long n) {
        if (image == null) {
            findImage();
        }
        for (long end = received + n; received < end; ) {
            int count = image.poll(this, (int) Math.min(end - received, FRAGMENT_LIMIT));
            if (mediaDriver != null) {
                mediaDriver.sharedAgentInvoker().invoke();
            }
            if (count < FEW && received < end) {
                for (int i = 0; i < PAUSES; i++) {
                    Thread.onSpinWait();
                }
            }
        }
    }

    @Override
    public void onFragment(DirectBuffer buffer, int offset, int length, Header header) {
        received++;
        boolean right;
        if (receivesMixed) {
            right = Payload.isMixed(buffer, offset, length, received);
        } else {
            value = buffer.getLong(offset);
            right = Payload.isFilled(buffer, offset, value) && (!numbered || value == received);
        }
        if (!right) {
            // poll would swallow an exception.
            System.err.println("message " + received + " is not what was sent");
            Runtime.getRuntime().halt(1);
        }
    }

    @Override
    public void close() {
        CloseHelper.closeAll(aeron, mediaDriver);
    }
}
