// The program `ringfence`: its command line and its exit status.
#include <ringfence/ringfence.h>

#include <CLI/CLI.hpp>
#include <iostream>

#include "base/error.hpp"
#include "doctor.hpp"
#include "plan.hpp"
#include "topo.hpp"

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
  command.add_option("--collective", options.collective, "Such as all_reduce or all_gather");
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
  command.add_option("--network-gbps", options.network_gbps, "GB/s one way, for a node");
  command.add_option("--network-latency-us", options.network_latency_us, "Microseconds for a hop");
  add_format(command, options.format, {"text", "json"});
  command.callback([&] { run_plan(options, std::cout); });
}

void add_doctor(CLI::App& app, DoctorOptions& options, bool& passed) {
  CLI::App& command = *app.add_subcommand(
      "doctor", "Check drivers, GPUs and settings, then time and check real transfers");
  command.add_flag("--json", options.json, "Write a report to attach to a bug");
  command.add_flag("--strict", options.strict, "Fail on warnings too");
  command.callback([&] { passed = run_doctor(options, std::cout); });
}

int run(int argc, char** argv) {
  CLI::App app("Inspects a machine for Ringfence, the collective communication library.",
               "ringfence");
  app.set_version_flag("--version", text("ringfence {}.{}.{}", RF_MAJOR, RF_MINOR, RF_PATCH));
  app.footer("Exit status: 0 if all is well, 1 if something failed, 2 for bad arguments or input.");
  app.option_defaults()->always_capture_default();
  app.require_subcommand(0, 1);
  bool passed = true;
  DoctorOptions doctor;
  TopoOptions topo;
  PlanOptions plan;
  add_doctor(app, doctor, passed);
  add_topo(app, topo);
  add_plan(app, plan);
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
  return passed ? 0 : kFailed;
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
