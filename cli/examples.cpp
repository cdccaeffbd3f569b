#include "cli/examples.hpp"

#include "cli/output.hpp"
#include "host/host.hpp"

namespace opdock::cli {
namespace {

struct Example {
  std::string_view command;
  std::string_view purpose;
  std::string_view line;
};

// The tests run each line.
constexpr Example kExamples[] = {
    {"", "Train a model", "opdock train job.json --output-dir model"},
    {"", "Apply it to a file", "opdock predict model new.csv"},
    {"", "Show a command's options and examples", "opdock train --help"},
    {"plugins", "See whether a plugin loads", "opdock plugins --plugin mine.so"},
    {"devices", "List them for a script", "opdock devices --json"},
    {"ops", "Read an operator's reference", "opdock ops SoftmaxWithLoss"},
    {"ops", "Include a plugin's operators", "opdock ops --plugin mine.so"},
    {"run", "Write results/scores.npy",
     "opdock run --model model/model.opdock --input data=x.npy --output-dir results"},
    {"run", "Fetch one blob of a Caffe2 model",
     "opdock run --init init_net.pb --net predict_net.pb --input data=x.npy --output scores"},
    {"bench", "Time it on one thread, and keep a trace",
     "opdock bench --model model/model.opdock --input data=x.npy --threads 1 --trace trace.json"},
    {"inspect", "Show the plan for this input's shape",
     "opdock inspect --model model/model.opdock --input data=x.npy"},
    {"inspect", "Draw it",
     "opdock inspect --model model/model.opdock --input data=x.npy --dot > plan.dot"},
    {"describe", "Find out what a bundle takes and gives",
     "opdock describe --model model/model.opdock"},
    {"export", "Make one file of a Caffe2 model",
     "opdock export --init init_net.pb --net predict_net.pb --input data=x.npy --bundle a.opdock"},
    {"export", "Make two nets of a bundle",
     "opdock export --model model/model.opdock --output-dir nets"},
    {"train", "Train, and export to model/", "opdock train job.json --output-dir model"},
    {"train", "Go on after an interruption", "opdock train job.json --output-dir model --resume"},
    {"train", "Train again, and keep nothing of the earlier run",
     "opdock train job.json --output-dir model --discard"},
    {"predict", "Print a class for each row", "opdock predict model new.csv"},
    {"predict", "Write all scores, beside a column of the data",
     "opdock predict model new.csv --scores --keep id --output scores.csv"},
    {"pserver", "Run a cluster's servers on this machine",
     "opdock pserver cluster.json --local --hostfile hosts"},
    {"pserver", "From another terminal, train with them",
     "opdock train job.json --cluster cluster.json --hostfile hosts"},
    {"pserver", "See what they hold", "opdock pserver cluster.json --status --hostfile hosts"},
    {"conform", "Run every check on a plugin", "opdock conform --plugin mine.so"},
    {"conform", "Run some of the installed cases, with a report",
     "opdock conform --filter 'Softmax*' --junit report.xml"},
    {"compare", "See whether a plugin is faster than the default, on two sizes",
     "opdock compare --plugin mine.so --elements 1000,100000 --seconds 0.02"},
    {"convert", "Make a binary net readable", "opdock convert predict_net.pb predict_net.json"},
    {"new-plugin", "Start a plugin in C", "opdock new-plugin my_ops --lang c"},
    {"completion", "Turn it on in this Bash", "source <(opdock completion bash)"},
};

}  // namespace

void print_examples(std::string_view command) {
  print_line("Examples:");
  for (const Example& example : kExamples) {
    if (example.command != command) continue;
    print_line(concat("  # ", example.purpose, "\n  ", example.line));
  }
  if (command.empty() || command == "train")
    print_line("\nJob files to start from: " + host::installed_path("share/opdock/examples"));
}

}  // namespace opdock::cli
