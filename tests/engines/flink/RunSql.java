import org.apache.flink.configuration.Configuration;
import org.apache.flink.table.api.TableEnvironment;

/** Runs each argument as Flink SQL in this process, on loopback, and prints the rows. */
public class RunSql {
    public static void main(String[] statements) throws Exception {
        Configuration settings = new Configuration();
        settings.setString("execution.runtime-mode", "batch");
        settings.setString("parallelism.default", "1");
        settings.setString("table.dml-sync", "true");
        for (String key : new String[] {"rest.address", "rest.bind-address", "jobmanager.bind-host",
                "jobmanager.rpc.address", "taskmanager.bind-host", "taskmanager.host"}) {
            settings.setString(key, "127.0.0.1");
        }
        TableEnvironment flink = TableEnvironment.create(settings);
        for (String statement : statements) {
            flink.executeSql(statement).collect().forEachRemaining(row -> System.out.println("row " + row));
        }
        System.exit(0);
    }
}
