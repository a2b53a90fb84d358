import java.nio.ByteBuffer;
import org.apache.hadoop.yarn.server.api.ApplicationInitializationContext;
import org.apache.hadoop.yarn.server.api.ApplicationTerminationContext;
import org.apache.hadoop.yarn.server.api.AuxiliaryService;

/** Lets a NodeManager have a shuffle service. It hands out nothing; a test writes the data that one would. */
public final class IdleShuffle extends AuxiliaryService {
    public IdleShuffle() {
        super("idle_shuffle");
    }

    @Override
    public void initializeApplication(ApplicationInitializationContext context) {}

    @Override
    public void stopApplication(ApplicationTerminationContext context) {}

    @Override
    public ByteBuffer getMetaData() {
        return ByteBuffer.allocate(0);
    }
}
