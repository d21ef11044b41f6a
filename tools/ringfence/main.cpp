// The program `ringfence`: its command line and its exit status.
#include <ringfence/ringfence.h>

#include <CLI/CLI.hpp>
#include <iostream>

#include "base/error.hpp"
#include "doctor.hpp"
#include "plan.hpp"
#include "preload.hpp"
#include "topo.hpp"
#include "tune/tune.hpp"

namespace rf::cli {
namespace {

constexpr int kFailed = 1;
constexpr int kBadInput = 2;

void add_input(CLI::App& command, std::string& input) {
  command.add_option("-i,--input", input, "An hwloc XML file to read instead of this machine")
      ->type_name("FILE")
      ->envname("RINGFENCE_TOPOLOGY");
}

void add_format(CLI::App& command, std::string& format, const std::vector<std::string>& formats) {
  CLI::Option* option = command.add_option("--format", format, "What to write to standard output")
                            ->check(CLI::IsMember(formats));
  command.add_flag_callback(
             "--json", [&] { format = "json"; }, "Short for --format json")
      ->excludes(option);
}

void add_topo(CLI::App& app, TopoOptions& options) {
  CLI::App& command =
      *app.add_subcommand("topo", "Show the links between GPUs, and the rings and trees on them");
  add_input(command, options.input);
  command.add_option("--gpus", options.gpus, "Only these GPUs, such as 0,1,4,5")
      ->delimiter(',')
      ->type_name("LIST")
      ->default_str("");
  add_format(command, options.format, {"text", "json", "dot", "svg"});
  command.callback([&] { run_topo(options, std::cout); });
}

void add_plan(CLI::App& app, PlanOptions& options) {
  CLI::App& command =
      *app.add_subcommand("plan", "Show what a call would do, with its bytes and modelled time");
  command.add_option("--collective", options.collective,
                     "Such as all_reduce, all_gather or sendrecv");
  command.add_option("--size", options.size, "Bytes in the larger buffer, such as 64K or 1G");
  command.add_option("--type", options.type, "The element type");
  command.add_option("--algorithm", options.algorithm, "auto, ring, tree or direct");
  command.add_flag("--reproducible", options.reproducible, "Round once, whatever the size");
  command.add_option("--root", options.root, "The root, where the collective has one");
  add_input(command, options.input);
  CLI::Option* nodes = command.add_option("--nodes", options.nodes, "How many such machines");
  CLI::Option* ranks =
      command.add_option("--ranks-per-node", options.ranks_per_node, "0 is one on each GPU");
  command.add_option("--node-sizes", options.node_sizes, "The ranks on each node, such as 8,8,4")
      ->delimiter(',')
      ->type_name("LIST")
      ->default_str("")
      ->excludes(nodes)
      ->excludes(ranks);
  command.add_option("--network-gbytes-per-s,--network-gbps", options.network_gbps,
                     "Gigabytes a second one way, for a node: 100 Gbit/s is 12.5");
  command.add_option("--network-latency-us", options.network_latency_us, "Microseconds for a hop");
  add_format(command, options.format, {"text", "json"});
  command.callback([&] { run_plan(options, std::cout); });
}

void add_doctor(CLI::App& app, DoctorOptions& options, int& status) {
  CLI::App& command = *app.add_subcommand(
      "doctor", "Check drivers, GPUs and settings, then time and check real transfers");
  command.add_flag("--json", options.json, "Write a report to attach to a bug");
  command.add_flag("--strict", options.strict, "Fail on warnings too");
  command.callback([&] { status = run_doctor(options, std::cout) ? 0 : kFailed; });
}

void add_tune(CLI::App& app, tune::TuneOptions& options, int& status) {
  CLI::App& command = *app.add_subcommand(
      "tune",
      "Measure algorithms, thresholds and blocks here, and write a file for RINGFENCE_TUNING");
  command.add_option("-o,--output", options.output, "The file to write")->type_name("FILE");
  command.add_option("--ranks", options.ranks, "0 is one on each GPU, or on each core up to 8")
      ->check(CLI::Range(0, kMaxNodeRanks));
  command.add_option("--max-size", options.max_size, "The largest buffer, from 4K to 16G");
  command.add_flag("--registered", options.registered, "Tune for registered buffers");
  command.callback([&] { status = tune::run_tune(options); });
}

int run(int argc, char** argv) {
  // The words after `run` are the command's, so they don't meet the parser.
  std::vector<std::string> words(argv + 1, argv + argc);
  if (!words.empty() && words[0] == "run") {
    const bool separated = words.size() > 1 && words[1] == "--";
    if (separated || words.size() == 1 || !words[1].starts_with('-')) {
      return run_preloaded({words.begin() + (separated ? 2 : 1), words.end()});
    }
  }
  CLI::App app("Inspects, tunes and starts Ringfence, the collective communication library.",
               "ringfence");
  app.set_version_flag("--version", text("ringfence {}.{}.{}", RF_MAJOR, RF_MINOR, RF_PATCH));
  app.footer("Exit status: 0 if all is well, 1 if something failed, 2 for bad arguments or input.");
  app.option_defaults()->always_capture_default();
  app.require_subcommand(0, 1);
  int status = 0;
  tune::TuneOptions tuning;
  DoctorOptions doctor;
  TopoOptions topo;
  PlanOptions plan;
  add_doctor(app, doctor, status);
  add_topo(app, topo);
  add_plan(app, plan);
  add_tune(app, tuning, status);
  app.add_subcommand("run", "Start a program on Ringfence in place of NCCL or RCCL")
      ->add_option("COMMAND", words, "With its arguments; it may be torchrun, mpirun or srun")
      ->default_str("");
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : kBadInput;
  }
  if (app.get_subcommands().empty()) {
    std::cerr << app.help();
    return kBadInput;
  }
  if (!std::cout.flush()) fail_errno("writing to standard output");
  return status;
}

}  // namespace
}  // namespace rf::cli

int main(int argc, char** argv) {
  try {
    rfSetLog(rfLogWarn, nullptr, nullptr);
    return rf::cli::run(argc, argv);
  } catch (...) {
    const rf::Error error = rf::current_error();
    std::cerr << "ringfence: " << error.what() << '\n';
    return error.code() == rfInvalidArgument ? rf::cli::kBadInput : rf::cli::kFailed;
  }
}
