import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.file.Files;
import java.nio.file.Path;
import org.agrona.DirectBuffer;
import org.agrona.MutableDirectBuffer;

/** What messages hold, and the sizes of mixed ones. */
final class Payload {
    static final int FIXED_BYTES = 64;
    /** The step in which a payload is written and checked. */
    private static final int BLOCK_BYTES = 32;
    private static final int SHAPES = 1 << 16;
    private static final short[] SIZES = new short[SHAPES];

    /** Reads the size of each mixed message. bench/peers/traffic is their source. */
    static void readSizes(String dir) throws IOException {
        ByteBuffer shapes = ByteBuffer.wrap(Files.readAllBytes(Path.of(dir, "traffic"))).order(ByteOrder.LITTLE_ENDIAN);
        for (int i = 0; i < SHAPES; i++) {
            SIZES[i] = shapes.getShort(4 * i);
        }
    }

    static int sizeOf(long number) {
        return SIZES[(int) number & (SHAPES - 1)];
    }

    static void fill(MutableDirectBuffer buffer, int offset, long value) {
        fillBlock(buffer, offset, value);
        fillBlock(buffer, offset + BLOCK_BYTES, value);
    }

    static boolean isFilled(DirectBuffer buffer, int offset, long value) {
        return (differences(buffer, offset, value) | differences(buffer, offset + BLOCK_BYTES, value)) == 0;
    }

    /** Repeats value over all the bytes. The last block overlaps the one before it, so its words are rotated to match. */
    static void fillMixed(MutableDirectBuffer buffer, int offset, int size, long value) {
        int last = size - BLOCK_BYTES;
        for (int at = 0; at < last; at += BLOCK_BYTES) {
            fillBlock(buffer, offset + at, value);
        }
        fillBlock(buffer, offset + last, Long.rotateRight(value, 8 * last));
    }

    /** Reports whether a payload has the size and the bytes of the mixed message with that number. */
    static boolean isMixed(DirectBuffer buffer, int offset, int size, long number) {
        if (size != sizeOf(number)) {
            return false;
        }
        int last = size - BLOCK_BYTES;
        long all = 0;
        for (int at = 0; at < last; at += BLOCK_BYTES) {
            all |= differences(buffer, offset + at, number);
        }
        return (all | differences(buffer, offset + last, Long.rotateRight(number, 8 * last))) == 0;
    }

    private static void fillBlock(MutableDirectBuffer buffer, int at, long value) {
        buffer.putLong(at, value);
        buffer.putLong(at + 8, value);
        buffer.putLong(at + 16, value);
        buffer.putLong(at + 24, value);
    }

    private static long differences(DirectBuffer buffer, int at, long value) {
        return (buffer.getLong(at) ^ value) | (buffer.getLong(at + 8) ^ value)
            | (buffer.getLong(at + 16) ^ value) | (buffer.getLong(at + 24) ^ value);
    }
}
