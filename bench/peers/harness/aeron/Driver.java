import io.aeron.driver.MediaDriver;
import io.aeron.driver.ThreadingMode;
import java.io.IOException;
import org.agrona.concurrent.NoOpIdleStrategy;
import org.agrona.concurrent.SleepingMillisIdleStrategy;

/** The media driver, in one thread. With the argument "spin" it has a CPU to itself. */
final class Driver {
    public static void main(String[] arguments) throws IOException {
        MediaDriver.Context context = new MediaDriver.Context()
            .threadingMode(ThreadingMode.SHARED)
            .sharedIdleStrategy(arguments[0].equals("spin") ? NoOpIdleStrategy.INSTANCE : new SleepingMillisIdleStrategy(1))
            .dirDeleteOnStart(true);
        try (MediaDriver driver = MediaDriver.launch(context)) {
            System.out.println("ready in " + driver.aeronDirectoryName());
            System.in.readAllBytes();
        }
    }
}
