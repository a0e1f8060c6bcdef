import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.FileSystem;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.hdfs.MiniDFSCluster;

/** Starts HDFS on the port of the first argument, with a copy of the folder of the second at /data. */
public class Hdfs {
  public static void main(String[] arguments) throws Exception {
    Configuration settings = new Configuration();
    settings.set(MiniDFSCluster.HDFS_MINIDFS_BASEDIR, "hdfs");
    // Files then span several blocks.
    settings.set("dfs.blocksize", "1m");
    int port = Integer.parseInt(arguments[0]);
    FileSystem files = new MiniDFSCluster.Builder(settings).nameNodePort(port).build().getFileSystem();
    files.copyFromLocalFile(new Path(arguments[1]), new Path("/data"));
    new java.io.File("ready").createNewFile();
    Thread.currentThread().join();
  }
}
