// Trains a small network on all ranks. The steps are in learner.hpp and gpu_learner.hpp.
// To build it by itself, link libxrun and have CLI11's headers installed.
#include <xrun/xrun.hpp>

#include <CLI/CLI.hpp>
#include <array>
#include <charconv>
#include <cstdio>
#include <fstream>
#include <random>
#include <string_view>

#include "learner.hpp"
#include "stop_request.hpp"
#ifdef TRAIN_KERNELS
#include "gpu_learner.hpp"
#endif

namespace {

using example::Checkpoint;
using example::Learner;
using example::Progress;

constexpr const char* usage =
    "usage: train [--steps N] [--save FILE] [--device gpu|cpu] "
    "[--checkpoint FILE] [--checkpoint-every N]";
constexpr int held_out_samples = 2048;
constexpr int steps_between_votes = 10;  // on whether to stop

struct Settings {
  int steps = 1000;
  std::string weights_file;
  std::string device;
  std::optional<Checkpoint> checkpoint;
  int checkpoint_every = 100;
};

// In decimal only, where CLI11 would read 010 as 8.
int read_number(std::string_view text, int least) {
  int number = 0;
  const char* end = text.data() + text.size();
  if (std::from_chars(text.data(), end, number) != std::from_chars_result{end} || number < least) {
    throw std::invalid_argument(usage);
  }
  return number;
}

Settings read_settings(int argc, char** argv) {
  Settings settings;
  CLI::App app;
  app.set_help_flag();
  using Text = const std::string&;
  const auto add = [&](Text name, const std::function<void(Text)>& set) {
    return app.add_option_function(name, set)->trigger_on_parse();
  };
  const auto is_named = [](Text file) { return file.empty() ? "no file name" : ""; };
  add("--steps", [&](Text text) { settings.steps = read_number(text, 0); });
  add("--save", [&](Text file) { settings.weights_file = file; })->check(is_named);
  add("--device", [&](Text name) { settings.device = name; })->check(CLI::IsMember({"gpu", "cpu"}));
  add("--checkpoint", [&](Text file) { settings.checkpoint.emplace(file); })->check(is_named);
  add("--checkpoint-every", [&](Text text) { settings.checkpoint_every = read_number(text, 1); });
  for (const std::string_view word : std::span(argv + 1, argv + argc)) {
    // CLI11 would take the next word for its value.
    if (word.starts_with("--") && word.find('=') == word.size() - 1)
      throw std::invalid_argument(usage);
  }
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError&) {
    throw std::invalid_argument(usage);
  }
  return settings;
}

Progress read_or_begin(const Settings& settings) {
  if (const auto saved = settings.checkpoint ? settings.checkpoint->read() : std::nullopt) {
    if (saved->step > settings.steps) {
      throw std::runtime_error("the checkpoint is at step " + std::to_string(saved->step) +
                               ", past --steps " + std::to_string(settings.steps));
    }
    return *saved;
  }
  Progress fresh;
  std::mt19937 engine(0);
  for (float& weight : fresh.weights) weight = 0.4F * example::uniform(engine());
  return fresh;
}

// Only rank 0 needs to see the checkpoint.
Progress starting_point(xrun::Communicator& comm, const Settings& settings) {
  Progress start = comm.rank() == 0 ? read_or_begin(settings) : Progress{};
  comm.broadcast(start.weights, 0);
  if (settings.checkpoint) {
    comm.broadcast(start.velocity, 0);
    comm.broadcast(std::span(&start.step, 1), 0);
  }
  return start;
}

// All ranks use GPUs, or none does.
std::unique_ptr<Learner> make_learner(xrun::Communicator& comm, const std::string& device,
                                      const Progress& start) {
  std::unique_ptr<Learner> on_gpu;
  std::string obstacle = "another rank uses no GPU";
#ifdef TRAIN_KERNELS
  try {
    if (device != "cpu") on_gpu = std::make_unique<example::GpuLearner>(comm, start);
  } catch (const std::runtime_error& error) {
    obstacle = std::string("no usable GPU: ") + error.what();
  }
#else
  obstacle = "train was built without nvcc";
#endif
  std::array<int, 1> all_have_gpus{on_gpu != nullptr};
  comm.allreduce(all_have_gpus, XRUN_MIN);
  if (all_have_gpus[0]) return on_gpu;
  if (device == "gpu") throw std::runtime_error("--device gpu: " + obstacle);
  return std::make_unique<example::CpuLearner>(comm, start);
}

void report_loss(xrun::Communicator& comm, const std::vector<float>& weights, int step) {
  std::array<double, 1> total{};
  for (int number = comm.rank(); number < held_out_samples; number += comm.size()) {
    total[0] += example::squared_error(weights.data(), example::make_sample(number));
  }
  comm.allreduce(total);
  if (comm.rank() != 0) return;
  std::printf("step %5d  loss %.6f\n", step, total[0] / held_out_samples);
  std::fflush(stdout);
}

// False if a signal has stopped it early.
bool train(xrun::Communicator& comm, Learner& learner, int first_step, const Settings& settings) {
  const int steps = settings.steps;
  for (int step = first_step; step < steps; ++step) {
    if (step % std::max(steps / 10, 1) == 0) report_loss(comm, learner.weights(), step);
    learner.step(held_out_samples + static_cast<uint64_t>(step) * example::batch_size);
    if (!settings.checkpoint) continue;
    const int done = step + 1;
    const bool stops =
        done < steps && done % steps_between_votes == 0 && example::any_rank_must_stop(comm);
    if (stops || done % settings.checkpoint_every == 0 || done == steps) {
      // On GPUs this waits for the stream, which all ranks do at the same step.
      const Progress progress{done, learner.weights(), learner.velocity()};
      if (comm.rank() == 0) settings.checkpoint->write(progress);
    }
    if (!stops) continue;
    if (comm.rank() == 0) std::printf("saved step %d on a signal, and stopping\n", done);
    return false;
  }
  report_loss(comm, learner.weights(), steps);
  return true;
}

void save(const std::vector<float>& weights, const std::string& path) {
  std::ofstream file(path);
  file.precision(9);
  for (const float weight : weights) file << weight << '\n';
  if (!file.flush()) throw std::runtime_error("cannot write " + path);
}

}  // namespace

int main(int argc, char** argv) {
  try {
    if (argc == 2 && std::string_view(argv[1]) == "--help") return std::puts(usage) < 0;
    const Settings settings = read_settings(argc, argv);
    if (settings.checkpoint) example::stop_on_user_signals();
    xrun::Communicator comm;
    const Progress start = starting_point(comm, settings);
    const std::unique_ptr<Learner> learner = make_learner(comm, settings.device, start);
    if (comm.rank() == 0) {
      std::printf("training on %d rank%s, %d node%s\n", comm.size(), comm.size() == 1 ? "" : "s",
                  comm.num_nodes(), comm.num_nodes() == 1 ? "" : "s");
      std::printf("device: %s\n", learner->device().c_str());
      if (start.step > 0) std::printf("resuming at step %d\n", start.step);
      std::fflush(stdout);
    }
    const bool is_done = train(comm, *learner, start.step, settings);
    if (is_done && comm.rank() == 0 && !settings.weights_file.empty())
      save(learner->weights(), settings.weights_file);
    return 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "train: %s\n", error.what());
    return 1;
  }
}
