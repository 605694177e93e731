import io.aeron.Aeron;
import io.aeron.ExclusivePublication;
import io.aeron.Image;
import io.aeron.Publication;
import io.aeron.Subscription;
import io.aeron.logbuffer.BufferClaim;
import io.aeron.logbuffer.FragmentHandler;
import io.aeron.logbuffer.Header;
import java.util.concurrent.locks.LockSupport;
import org.agrona.DirectBuffer;
import org.agrona.MutableDirectBuffer;
import org.agrona.concurrent.BackoffIdleStrategy;
import org.agrona.concurrent.IdleStrategy;
import org.agrona.concurrent.NoOpIdleStrategy;

/** One side's exclusive publication and its image of the other side's. */
final class Link implements FragmentHandler, AutoCloseable {
    private static final int BYTES = 64;
    private static final int FRAGMENT_LIMIT = 256;

    private final Aeron aeron;
    private final Subscription subscription;
    private final ExclusivePublication publication;
    private final BufferClaim claim = new BufferClaim();
    private final IdleStrategy idle;
    private Image image;

    /** How many messages have come, and the value that the last one repeated. */
    long received, value;
    /** Whether each message's value must be its number. */
    boolean numbered = true;

    Link(boolean driver, boolean sleeps, String dir, String termLength) {
        // Aeron has no blocking receive. Backing off to a park is what it offers instead.
        idle = sleeps ? new BackoffIdleStrategy() : NoOpIdleStrategy.INSTANCE;
        aeron = Aeron.connect(new Aeron.Context().preTouchMappedMemory(!sleeps));
        String channel = "aeron:ipc?term-length=" + termLength + "|sparse=" + sleeps;
        // An earlier pair's publications linger in the driver, so each pair has its own streams.
        int streams = 2 * dir.hashCode();
        subscription = aeron.addSubscription(channel, streams + (driver ? 0 : 1));
        publication = aeron.addExclusivePublication(channel, streams + (driver ? 1 : 0));
    }

    void connect() {
        while (!publication.isConnected()) {
            LockSupport.parkNanos(50_000);
        }
    }

    void send(long word) {
        for (long result; (result = publication.tryClaim(BYTES, claim)) < 0; ) {
            if (result == Publication.CLOSED || result == Publication.MAX_POSITION_EXCEEDED) {
                throw new IllegalStateException(Publication.errorString(result));
            }
            // Only the media driver can make room, and it may need this CPU.
            Thread.yield();
        }
        MutableDirectBuffer buffer = claim.buffer();
        int offset = claim.offset();
        for (int i = 0; i < BYTES; i += Long.BYTES) {
            buffer.putLong(offset + i, word);
        }
        claim.commit();
    }

    void receive(long n) {
        while (image == null) {
            if (subscription.imageCount() > 0) {
                image = subscription.imageAtIndex(0);
            } else {
                LockSupport.parkNanos(50_000);
            }
        }
        for (long end = received + n; received < end; ) {
            idle.idle(image.poll(this, (int) Math.min(end - received, FRAGMENT_LIMIT)));
        }
    }

    @Override
    public void onFragment(DirectBuffer buffer, int offset, int length, Header header) {
        long first = buffer.getLong(offset);
        long differences = 0;
        for (int i = Long.BYTES; i < BYTES; i += Long.BYTES) {
            differences |= buffer.getLong(offset + i) ^ first;
        }
        received++;
        value = first;
        if (differences != 0 || (numbered && first != received)) {
            // poll would swallow an exception.
            System.err.println("message " + received + " is torn or out of order");
            Runtime.getRuntime().halt(1);
        }
    }

    @Override
    public void close() {
        aeron.close();
    }
}
