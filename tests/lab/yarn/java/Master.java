import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Paths;
import java.util.ArrayList;
import java.util.HashSet;
import java.util.List;
import java.util.Set;
import java.util.concurrent.Callable;
import org.apache.hadoop.yarn.api.protocolrecords.AllocateResponse;
import org.apache.hadoop.yarn.api.records.Container;
import org.apache.hadoop.yarn.api.records.ContainerId;
import org.apache.hadoop.yarn.api.records.ContainerStatus;
import org.apache.hadoop.yarn.api.records.FinalApplicationStatus;
import org.apache.hadoop.yarn.api.records.Priority;
import org.apache.hadoop.yarn.client.api.AMRMClient;
import org.apache.hadoop.yarn.client.api.AMRMClient.ContainerRequest;
import org.apache.hadoop.yarn.client.api.NMClient;
import org.apache.hadoop.yarn.conf.YarnConfiguration;
import org.apache.hadoop.yarn.exceptions.YarnException;
import org.apache.hadoop.yarn.exceptions.YarnRuntimeException;

/** The application master. It starts each task once, and fails the job if any task fails. */
public final class Master {
    private static final long HEARTBEAT_MS = 200;
    private static final int MOST_TRIES = 5;

    private final JobFile job;
    private final AMRMClient<ContainerRequest> resourceManager = AMRMClient.createAMRMClient();
    private final NMClient nodeManagers = NMClient.createNMClient();
    private final List<ContainerRequest> pending = new ArrayList<>();
    private final Set<ContainerId> running = new HashSet<>();
    private final List<String> failures = new ArrayList<>();

    private Master(JobFile job) {
        this.job = job;
    }

    public static void main(String[] arguments) throws Exception {
        new Master(new JobFile(arguments[0])).run();
        System.exit(0);
    }

    private void run() throws Exception {
        YarnConfiguration configuration = new YarnConfiguration();
        resourceManager.init(configuration);
        resourceManager.start();
        nodeManagers.init(configuration);
        nodeManagers.start();
        repeatIfInterrupted(() -> resourceManager.registerApplicationMaster("", -1, ""));
        long started = System.currentTimeMillis();
        try {
            requestTasks();
            do {
                heartbeat();
                Thread.sleep(HEARTBEAT_MS);
            } while (hasWork(started));
        } catch (YarnException refusal) {
            failures.add(refusal.getMessage().split("\n\tat ")[0]);
        }
        repeatIfInterrupted(() -> {
            resourceManager.unregisterApplicationMaster(
                    failures.isEmpty() ? FinalApplicationStatus.SUCCEEDED : FinalApplicationStatus.FAILED,
                    String.join("\n", failures),
                    "");
            return null;
        });
    }

    /**
     * A ResourceManager that stops being active interrupts the calls in progress, and Hadoop's client does not repeat
     * those. The masters of MapReduce and Spark ask again.
     */
    private static <T> T repeatIfInterrupted(Callable<T> call) throws Exception {
        for (int tries = 1; ; tries++) {
            try {
                return call.call();
            } catch (YarnRuntimeException error) {
                if (tries == MOST_TRIES || !error.toString().contains(InterruptedException.class.getName())) {
                    throw error;
                }
                System.err.println("The ResourceManager interrupted a call, which is repeated");
                Thread.sleep(HEARTBEAT_MS);
            }
        }
    }

    private boolean hasWork(long started) {
        if (job.number("task.count") > 0) {
            return !pending.isEmpty() || !running.isEmpty();
        }
        long limit = job.number("seconds") * 1000L;
        boolean timeIsUp = limit > 0 && System.currentTimeMillis() - started > limit;
        return !timeIsUp && !Files.exists(Paths.get(job.text("directory"), "release"));
    }

    private void requestTasks() {
        for (int task = 0; task < job.number("task.count"); task++) {
            requestTask();
        }
    }

    private void requestTask() {
        String[] hosts = job.isPinnedToHost() ? new String[] {job.text("host")} : null;
        ContainerRequest request =
                new ContainerRequest(job.resource("task"), hosts, null, Priority.newInstance(1), hosts == null);
        pending.add(request);
        resourceManager.addContainerRequest(request);
    }

    /** A daemon that is restarting may refuse a launch. To give up then would kill the other tasks. */
    private void launch(Container container) {
        try {
            nodeManagers.startContainer(container, job.launchContext("task"));
            running.add(container.getId());
        } catch (IOException | YarnException refusal) {
            // Hadoop refuses what was allocated just before a failover, and any real master asks again.
            if (refusal.toString().contains("allocated by a previous RM")) {
                requestTask();
            } else {
                failures.add(container.getId() + " was refused: " + refusal.toString().split("\n\tat ")[0]);
            }
            resourceManager.releaseAssignedContainer(container.getId());
        }
    }

    private void heartbeat() throws Exception {
        AllocateResponse response = repeatIfInterrupted(() -> resourceManager.allocate(0));
        for (Container container : response.getAllocatedContainers()) {
            if (pending.isEmpty()) {
                resourceManager.releaseAssignedContainer(container.getId());
                continue;
            }
            resourceManager.removeContainerRequest(pending.remove(0));
            launch(container);
        }
        for (ContainerStatus status : response.getCompletedContainersStatuses()) {
            if (running.remove(status.getContainerId()) && status.getExitStatus() != 0) {
                failures.add(String.format(
                        "%s exited with %d: %s",
                        status.getContainerId(), status.getExitStatus(), status.getDiagnostics()));
            }
        }
    }
}
