import java.nio.file.Files;
import java.nio.file.Paths;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.io.IntWritable;
import org.apache.hadoop.io.Text;
import org.apache.hadoop.mapreduce.Job;
import org.apache.hadoop.mapreduce.lib.input.FileInputFormat;
import org.apache.hadoop.mapreduce.lib.map.TokenCounterMapper;
import org.apache.hadoop.mapreduce.lib.output.FileOutputFormat;
import org.apache.hadoop.mapreduce.lib.reduce.IntSumReducer;

/** Counts words on YARN, with the mapper and the reducer that Hadoop has for it. */
final class WordCount {
    public static void main(String[] arguments) {
        Workload.main(() -> {
            var workload = new Workload();
            workload.atEachStep("WordCount", WordCount::count);
            workload.run(0);
        });
    }

    private static void count(int round) throws Exception {
        var input = Files.writeString(Paths.get("input"), "to be or\nnot to be\n");
        var output = Paths.get("output-" + round);
        Job job = Job.getInstance();
        job.setMapperClass(TokenCounterMapper.class);
        job.setReducerClass(IntSumReducer.class);
        job.setOutputKeyClass(Text.class);
        job.setOutputValueClass(IntWritable.class);
        FileInputFormat.addInputPath(job, new Path(input.toUri()));
        FileOutputFormat.setOutputPath(job, new Path(output.toUri()));
        Workload.check(job.waitForCompletion(true), "the job failed");
        Workload.checkEqual("be\t2\nnot\t1\nor\t1\nto\t2\n", Files.readString(output.resolve("part-r-00000")));
    }
}
