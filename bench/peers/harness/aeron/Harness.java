import io.aeron.AeronVersion;
import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.util.concurrent.locks.LockSupport;

/** The line protocol and the timed loops for Aeron. bench/peers/README.md describes both. */
final class Harness {
    private static final long LEAD_NS = 200_000;
    /** Enough for the JIT to finish, which would take a minute at 1 kHz. */
    private static final int PACED_WARM_UP = 100_000;

    private final boolean driver;
    private final String mode;
    private final Link link;
    /** The time between paced messages, or else 0. */
    private final long periodNs;
    private final boolean mixed;
    private long sent;

    private Harness(boolean driver, String mode, Link link) {
        this.driver = driver;
        this.mode = mode;
        this.link = link;
        mixed = mode.equals("mixed");
        periodNs = switch (mode) {
            case "paced" -> 1_000_000;
            case "paced20k" -> 50_000;
            default -> 0;
        };
    }

    /** Moves n messages to the echo, and one back. */
    private void stream(long n) {
        if (driver) {
            for (long i = 0; i < n; i++) {
                if (mixed) {
                    link.sendMixed(++sent);
                } else {
                    link.send(++sent);
                }
            }
            link.receive(1);
        } else {
            link.receiveStream(n);
            link.send(++sent);
        }
    }

    private void run(long n) {
        if (mixed || mode.equals("stream")) {
            stream(n);
            return;
        }
        for (long i = 0; i < n; i++) {
            if (driver) {
                link.send(++sent);
                link.receive(1);
            } else {
                link.receive(1);
                link.send(++sent);
            }
        }
    }

    private void sendPaced(int n) {
        long due = System.nanoTime();
        for (int i = 0; i < n; i++) {
            due += periodNs;
            LockSupport.parkNanos(due - LEAD_NS - System.nanoTime());
            while (System.nanoTime() < due) {
                Thread.onSpinWait();
            }
            sent++;
            link.send(due);
        }
    }

    private long[] receivePaced(int n) {
        long[] delays = new long[n];
        link.numbered = false;
        for (int i = 0; i < n; i++) {
            link.receive(1);
            delays[i] = System.nanoTime() - link.value;
        }
        link.numbered = true;
        return delays;
    }

    private long[] slice(int n) {
        if (periodNs == 0) {
            run(n / 16 + 1);
            long start = System.nanoTime();
            run(n);
            long elapsed = System.nanoTime() - start;
            return new long[] {elapsed};
        }
        run(sent == 0 ? PACED_WARM_UP : 1);
        if (!driver) {
            return receivePaced(n);
        }
        sendPaced(n);
        return new long[0];
    }

    private void serve() throws IOException {
        System.out.println(AeronVersion.VERSION + " on Java " + System.getProperty("java.version"));
        if (mode.equals("start") && !driver) {
            link.receive(1);
            System.out.println(System.nanoTime());
        } else {
            link.connect();
            if (mode.equals("start")) {
                link.send(++sent);
            }
        }
        BufferedReader orders = new BufferedReader(new InputStreamReader(System.in));
        for (String line; (line = orders.readLine()) != null; ) {
            StringBuilder reply = new StringBuilder();
            for (long time : slice(Integer.parseInt(line))) {
                reply.append(time).append(' ');
            }
            System.out.println(reply);
        }
    }

    /** The arguments are SIDE MODE BYTES DIR VARIANT, and the variant is the channel's parameters. */
    public static void main(String[] arguments) throws IOException {
        boolean driver = arguments[0].equals("driver");
        String mode = arguments[1];
        String dir = arguments[3];
        if (mode.equals("mixed")) {
            Payload.readSizes(dir);
        }
        try (Link link = new Link(driver, mode, dir, arguments[4])) {
            new Harness(driver, mode, link).serve();
        }
    }
}
