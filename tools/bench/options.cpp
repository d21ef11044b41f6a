#include "options.hpp"

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <algorithm>
#include <cctype>
#include <charconv>
#include <climits>
#include <string_view>
#include <utility>

#include "base/text.hpp"
#include "suite.hpp"

namespace rf::bench {
namespace {

constexpr size_t kMaxSize = size_t{1} << 40;
constexpr size_t kMaxSizes = 10000;
constexpr int kMaxCalls = 1000000;
constexpr int kMaxRepeats = 1000;

template <class... Args>
[[noreturn]] void refuse(fmt::format_string<Args...> pattern, Args&&... args) {
  throw UsageError(text(pattern, std::forward<Args>(args)...));
}

std::vector<std::string_view> split(std::string_view list) {
  std::vector<std::string_view> items;
  for (;;) {
    const size_t comma = list.find(',');
    items.push_back(list.substr(0, comma));
    if (comma == std::string_view::npos) return items;
    list.remove_prefix(comma + 1);
  }
}

/// So that AllReduce, all-reduce and all_reduce are one name.
std::string plain(std::string_view word) {
  std::string letters;
  for (const unsigned char letter : word) {
    if (letter != '_' && letter != '-') letters += static_cast<char>(std::tolower(letter));
  }
  return letters;
}

using Words = std::vector<const char*>;
using Aliases = std::vector<std::pair<const char*, int>>;

template <class Enum>
Words names_up_to(Enum last) {
  Words words;
  for (int value = 0; value <= static_cast<int>(last); ++value) {
    words.push_back(name(static_cast<Enum>(value)));
  }
  return words;
}

/// The position of `word` among `words`.
int choose(const char* flag, std::string_view word, const Words& words,
           const Aliases& aliases = {}) {
  std::string known;
  for (size_t i = 0; i < words.size(); ++i) {
    if (plain(word) == plain(words[i])) return static_cast<int>(i);
    known += text("{}{}", i == 0 ? "" : i + 1 == words.size() ? " or " : ", ", words[i]);
  }
  for (const auto& [alias, value] : aliases) {
    if (plain(word) == alias) return value;
  }
  refuse("{} is \"{:.100}\"; use {}", flag, word, known);
}

/// A list of words, or "all". A word that repeats counts once.
template <class T>
std::vector<T> choose_many(const char* flag, std::string_view list, const Words& words,
                           const Aliases& aliases = {}) {
  std::vector<T> chosen;
  const auto add = [&](size_t position) {
    const auto value = static_cast<T>(position);
    if (std::find(chosen.begin(), chosen.end(), value) == chosen.end()) chosen.push_back(value);
  };
  for (const std::string_view word : split(list)) {
    if (plain(word) == "all") {
      for (size_t i = 0; i < words.size(); ++i) add(i);
    } else {
      add(choose(flag, word, words, aliases));
    }
  }
  return chosen;
}

int whole_number(const char* flag, std::string_view word, int least, int most) {
  int value = 0;
  const char* end = word.data() + word.size();
  const auto [stop, error] = std::from_chars(word.data(), end, value);
  if (error != std::errc{} || stop != end || value < least || value > most) {
    refuse("{} is \"{:.100}\"; use a whole number from {} to {}", flag, word, least, most);
  }
  return value;
}

/// The flags that need more than a range check, as they were typed.
struct Typed {
  std::optional<std::string> least, most, step, sizes, suite;
  int factor = 2;
  std::string operations = "all_reduce";
  std::optional<std::string> types, hidden, rows;
  std::string bits = "8,6,4";
  std::string ops = "sum";
  std::string root = "0";
  std::string algorithms = "auto";
  std::string places = "out";
  std::string format = "table";
  int registration = 0;
  int blocking = 0;
};

std::vector<size_t> sizes_of(const Typed& typed) {
  std::vector<size_t> sizes;
  const auto add = [&](size_t size) {
    if (sizes.size() == kMaxSizes) refuse("more than {} sizes; use a larger step", kMaxSizes);
    sizes.push_back(size);
  };
  if (typed.suite) {
    add(typed.most ? size_in_bytes("-e", *typed.most) : size_t{128} << 20);
    if (sizes[0] < kLeastSuiteBytes) refuse("-e is {} bytes; --suite needs at least 64K", sizes[0]);
    return sizes;
  }
  if (typed.sizes) {
    for (const std::string_view word : split(*typed.sizes)) add(size_in_bytes("--sizes", word));
    return sizes;
  }
  size_t least = typed.least ? size_in_bytes("-b", *typed.least) : 8;
  const size_t most =
      typed.most ? size_in_bytes("-e", *typed.most) : std::max(least, size_t{32} << 20);
  if (!typed.least) least = std::min(least, most);
  if (least > most) refuse("-b is {} bytes, which is more than -e, {}; swap them", least, most);
  const size_t step = typed.step ? size_in_bytes("-i", *typed.step) : 0;
  for (size_t size = least; size <= most; size = step > 0 ? size + step : size * typed.factor) {
    add(size);
  }
  return sizes;
}

void declare(CLI::App& app, Options& options, Typed& typed) {
  const char* group = "What to run";
  const auto word = [&](const char* names, const char* kind, auto& target, const char* help) {
    const auto keep = [&target](const CLI::results_t& values) {
      target = values.back();
      return true;
    };
    return app.add_option(names, keep, help)->type_name(kind)->group(group)->take_last();
  };
  const auto number = [&](const char* names, int& target, int least, int most, const char* help) {
    const std::string flag(split(names).front());
    const auto keep = [=, &target](const CLI::results_t& values) {
      target = whole_number(flag.c_str(), values.back(), least, most);
      return true;
    };
    return app.add_option(names, keep, help)->type_name("N")->group(group)->take_last();
  };

  word("collective,--collective", "LIST", typed.operations,
       "all_reduce (default), broadcast, reduce, all_gather, reduce_scatter,\n"
       "alltoall, alltoallv, gather, scatter, sendrecv, barrier, or all; or one of\n"
       "all_reduce_rms_norm, all_reduce_quantized, put, device_all_reduce, experts")
      ->multi_option_policy(CLI::MultiOptionPolicy::Throw);
  word("-d,--datatype", "LIST", typed.types,
       "int8, uint8, int32, uint32, int64, uint64, float16, float32 (default),\n"
       "float64, bfloat16, float8e4m3, float8e5m2, or all");
  word("-o,--op", "LIST", typed.ops, "sum (default), prod, max, min, avg, or all");
  word("-r,--root", "RANK", typed.root, "The root (0), or all");
  word("--algorithm", "LIST", typed.algorithms, "auto (default), ring, tree, direct, or all");
  word("--place", "LIST", typed.places, "out (default), in, or all: out of place or in place");
  number("-R,--local_register", typed.registration, 0, 2,
         "0: plain buffers (default); 1: registered; 2: from the library's allocator");
  number("-G,--cudagraph", options.replays, 0, kMaxCalls,
         "Capture the calls in a graph, and replay it N times (0)");

  group = "Sizes, in bytes or with K, M or G";
  auto* least = word("-b,--minbytes", "SIZE", typed.least, "The first size (8)");
  auto* most = word("-e,--maxbytes", "SIZE", typed.most, "The largest size (32M)");
  auto* factor = number("-f,--stepfactor", typed.factor, 2, 1 << 20, "Multiply by N each step (2)");
  auto* step = word("-i,--stepbytes", "SIZE", typed.step, "Add SIZE each step")->excludes(factor);
  word("--sizes", "LIST", typed.sizes, "Just these sizes")->excludes(least, most, factor, step);

  group = "The suite";
  auto* suite = word("--suite", "SEED", typed.suite,
                     "Run calls as frameworks make them, drawn from this number, up to -e (128M)");
  for (const char* drawn :
       {"--collective", "-d", "-o", "-r", "--place", "-b", "-f", "-i", "--sizes"}) {
    suite->excludes(drawn);
  }

  group = "The fused, quantized and expert calls, whose type is bfloat16 unless -d is given";
  word("--hidden", "LIST", typed.hidden, "The hidden size (4096,8192; for experts 7168)");
  word("--rows,--tokens", "LIST", typed.rows, "On each rank (1,2,4 ... 512; for experts 128)");
  word("--bits", "LIST", typed.bits, "8, 6, 4, or all (default)");
  number("--experts", options.experts, 1, 4096, "Of all ranks (256)");
  number("--top-k", options.top_k, 1, 32, "Experts for each token (8)");

  group = "Ranks";
  number("--ranks", options.ranks, 1, kMaxRanks,
         "Ranks in all (one for each GPU, or one for each core up to 8)");
  number("-g,--ngpus", options.ranks_per_thread, 1, kMaxLocalRanks,
         "Ranks on each thread (1); without --ranks or mpirun, there is one process");
  number("-t,--nthreads", options.threads, 1, kMaxLocalRanks,
         "Threads in each process (1); likewise");
  word("--backend", "NAME", options.backend, "auto, gpu or host (RINGFENCE_BACKEND)");

  group = "Measuring";
  number("-n,--iters", options.iterations, 1, kMaxCalls, "Calls in each repeat (20)");
  number("-w,--warmup_iters", options.warmups, 0, kMaxCalls, "Calls before the first repeat (1)");
  number("-c,--check", options.checks, 0, kMaxRepeats, "Checked calls at each size (1)");
  number("-z,--blocking", typed.blocking, 0, 2,
         "1: wait for each call, and then for all ranks; 2: only for each call (0)");
  number("--repeats", options.repeats, 1, kMaxRepeats, "Repeats, whose median is shown (5)");
  number("--repeat-ms", options.repeat_ms, 0, 3600000,
         "Make fewer calls where a repeat would take longer (100); 0: never");
  word("--against", "PATH", options.against,
       "Also time a library with NCCL's ABI, or \"mpi\" under mpirun");
  number("--creation", options.creations, 0, kMaxRepeats,
         "First create N more communicators, and report their time and memory (0)");
  word("--format", "NAME", typed.format, "table (default), csv or json");
}

std::vector<int> whole_numbers(const char* flag, std::string_view list, int most) {
  std::vector<int> numbers;
  for (const std::string_view word : split(list))
    numbers.push_back(whole_number(flag, word, 1, most));
  return numbers;
}

void interpret_workload(const Typed& typed, Options& options) {
  const auto* const named = std::ranges::find(kWorkloadNames, plain(typed.operations), plain);
  if (named == kWorkloadNames.end()) return;
  options.workload = static_cast<Workload>(named - kWorkloadNames.begin());
  const bool experts = options.workload == Workload::Experts;
  options.hidden =
      whole_numbers("--hidden", typed.hidden.value_or(experts ? "7168" : "4096,8192"), 1 << 20);
  options.rows = whole_numbers(
      "--rows", typed.rows.value_or(experts ? "128" : "1,2,4,8,16,32,64,128,256,512"), 1 << 20);
  for (const int choice : choose_many<int>("--bits", typed.bits, {"8", "6", "4"})) {
    options.bits.push_back(8 - 2 * choice);
  }
  if (options.ranks_per_thread > 1 || options.against_mpi() || options.creations > 0) {
    refuse("{} takes no -g, --creation or --against mpi; leave it out", *named);
  }
  if (options.top_k > options.experts)
    refuse("--top-k is {}; use at most --experts", options.top_k);
}

void interpret(const Typed& typed, Options& options) {
  options.sizes = sizes_of(typed);
  if (typed.suite) options.suite = whole_number("--suite", *typed.suite, 0, INT_MAX);
  if (options.suite && options.against_mpi()) refuse("MPI lacks much of --suite; leave one out");
  interpret_workload(typed, options);
  if (!options.workload) {
    options.operations = choose_many<Operation>("the collective", typed.operations,
                                                {kOperationNames.begin(), kOperationNames.end()});
  }
  const Aliases other_type_names{
      {"half", rfFloat16},  {"float", rfFloat32},     {"double", rfFloat64},
      {"fp16", rfFloat16},  {"fp32", rfFloat32},      {"fp64", rfFloat64},
      {"bf16", rfBfloat16}, {"f8e4m3", rfFloat8e4m3}, {"f8e5m2", rfFloat8e5m2}};
  options.types = choose_many<rfDataType_t>(
      "-d", typed.types.value_or(options.workload ? "bfloat16" : "float32"),
      names_up_to(rfFloat8e5m2), other_type_names);
  options.ops = choose_many<Op>("-o", typed.ops, names_up_to(Op::Avg));
  options.algorithms =
      choose_many<rfAlgorithm_t>("--algorithm", typed.algorithms, names_up_to(rfAlgoDirect));
  options.in_place = choose_many<bool>("--place", typed.places, {"out", "in"});
  if (typed.root != "all") options.root = whole_number("-r", typed.root, 0, kMaxRanks - 1);
  options.registration = static_cast<Registration>(typed.registration);
  options.blocking = static_cast<Blocking>(typed.blocking);
  if (typed.blocking != 0 && options.replays > 0)
    refuse("-z cannot wait inside -G's graph; leave one out");
  if (options.ranks_per_process() > kMaxLocalRanks) {
    refuse("-g times -t is {}; use at most {}", options.ranks_per_process(), kMaxLocalRanks);
  }
  if (options.against_mpi() && options.threads > 1)
    refuse("--against mpi needs one rank a process; leave out -t");
  options.format = static_cast<Format>(choose("--format", typed.format, {"table", "csv", "json"}));
  if (!options.backend.empty()) {
    const Words backends{"auto", "gpu", "host"};
    options.backend = backends[choose("--backend", options.backend, backends)];
  }
}

void require_peer_has(const Options& options, const Case& what) {
  if (options.against.empty()) return;
  if (!options.against_mpi()) {
    if (what.operation == Operation::Barrier) {
      refuse("NCCL's ABI has no barrier; leave out barrier or --against");
    }
    return;
  }
  if (what.reduces() && what.op == Op::Avg) refuse("MPI has no average; leave it out of -o");
  if (what.reduces() && wide_ratio(what.type) > 1) {
    refuse("MPI cannot reduce {}; leave it out of -d", name(what.type));
  }
  if (options.largest_size() / size_of(what.type) > INT_MAX) {
    refuse("MPI takes at most {} elements; lower the largest size", INT_MAX);
  }
}

/// Replaces each case that the field matters to by one for each value.
template <class T, class Matters>
void vary(std::vector<Case>& cases, T Case::* field, const std::vector<T>& values,
          Matters matters) {
  std::vector<Case> varied;
  for (Case what : cases) {
    if (!matters(what)) {
      varied.push_back(what);
      continue;
    }
    for (const T value : values) {
      what.*field = value;
      varied.push_back(what);
    }
  }
  cases = std::move(varied);
}

}  // namespace

size_t size_in_bytes(const char* flag, std::string_view word) {
  double value = 0;
  const char* end = word.data() + word.size();
  const auto [stop, error] = std::from_chars(word.data(), end, value, std::chars_format::fixed);
  const std::string unit = plain({stop, end});
  bool known = stop == end || unit == "b";
  double scale = 1;
  for (const std::string prefix : {"k", "m", "g", "t"}) {
    if (known) break;
    scale *= 1024;
    known = unit == prefix || unit == prefix + "b" || unit == prefix + "ib";
  }
  value *= scale;
  const bool fits = value >= 1 && value <= static_cast<double>(kMaxSize);
  if (error != std::errc{} || !known || !fits) {
    refuse("{} is \"{:.100}\"; use a size from 1 to 1T, such as 8, 64K or 1.5G", flag, word);
  }
  return static_cast<size_t>(value);
}

size_t Options::largest_size() const { return std::ranges::max(sizes); }

std::vector<Case> Options::cases(int total_ranks) const {
  if (root >= total_ranks) refuse("-r is {}; use a rank from 0 to {}", *root, total_ranks - 1);
  std::vector<int> roots;
  for (int rank = 0; rank < total_ranks; ++rank) {
    if (!root || rank == *root) roots.push_back(rank);
  }
  const auto always = [](const Case&) { return true; };
  std::vector<Case> all(1);
  vary(all, &Case::operation, operations, always);
  vary(all, &Case::type, types, [](const Case& c) { return c.operation != Operation::Barrier; });
  vary(all, &Case::op, ops, [](const Case& c) { return c.reduces(); });
  vary(all, &Case::root, roots, [](const Case& c) { return c.has_root(); });
  vary(all, &Case::in_place, in_place, always);
  std::erase_if(all, [](const Case& c) { return c.in_place && !c.can_be_in_place(); });
  if (all.empty()) refuse("none of these collectives works in place; use --place out");
  std::erase_if(all, [&](const Case& c) { return shapes_of(c, total_ranks, sizes).empty(); });
  if (all.empty()) {
    refuse("{} bytes don't give each rank one element; use a larger size", largest_size());
  }
  for (const Case& what : all) require_peer_has(*this, what);
  return all;
}

std::optional<Options> parse_options(int argc, const char* const* argv) {
  CLI::App app("Times Ringfence's collectives, and checks every element of their results.",
               "ringfence-bench");
  app.footer(
      "A LIST is separated by commas. The short flags mean what they do in nccl-tests.\n"
      "Exit status: 0 all right, 1 a failure, 2 bad usage, 3 a wrong result.");
  app.set_version_flag("--version", text("ringfence-bench {}.{}.{}", RF_MAJOR, RF_MINOR, RF_PATCH));
  Options options;
  Typed typed;
  declare(app, options, typed);
  try {
    app.parse(argc, argv);
  } catch (const CLI::Success& done) {
    app.exit(done);
    return std::nullopt;
  } catch (const CLI::ParseError& error) {
    refuse("{:.300}; see --help", error.what());
  }
  if (app.count("--against") > 0 && options.against.empty()) {
    refuse("--against is empty; give the path of a library, or mpi");
  }
  interpret(typed, options);
  return options;
}

}  // namespace rf::bench
