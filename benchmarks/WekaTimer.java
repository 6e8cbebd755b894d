import java.io.FileReader;
import weka.classifiers.Classifier;
import weka.classifiers.Evaluation;
import weka.core.Instances;
import weka.filters.Filter;

/** Arguments: class name, ARFF file, training rows. Prints the best warm seconds and the quality. */
public class WekaTimer {
    public static void main(String[] arguments) throws Exception {
        Instances all = new Instances(new FileReader(arguments[1]));
        all.setClassIndex(all.numAttributes() - 1);
        int size = Integer.parseInt(arguments[2]);
        Instances train = new Instances(all, 0, size);
        Object tool = null;
        double best = Double.MAX_VALUE, spent = 0;
        for (int run = 0; run < 4 && spent < 10; run++) {
            tool = Class.forName(arguments[0]).getConstructor().newInstance();
            long start = System.nanoTime();
            if (tool instanceof Classifier) {
                ((Classifier) tool).buildClassifier(train);
            } else {
                ((Filter) tool).setInputFormat(train);
                Filter.useFilter(train, (Filter) tool);
            }
            double seconds = (System.nanoTime() - start) / 1e9;
            best = Math.min(best, seconds);
            spent += seconds;
        }
        System.out.println(best);
        if (tool instanceof Classifier) {
            Evaluation result = new Evaluation(train);
            result.evaluateModel((Classifier) tool, new Instances(all, size, all.numInstances() - size));
            System.out.printf("accuracy %.4f%n", result.pctCorrect() / 100);
        }
    }
}
