// Data-parallel SGD. Ranks split each batch and sum their gradients, so any number of them
// follows the same path as one.
#include <xrun/xrun.hpp>

#include <charconv>
#include <cstdio>
#include <fstream>
#include <string_view>

#include "model.hpp"

namespace {

constexpr const char* usage = "usage: train [--steps N] [--save FILE]";
constexpr int batch_size = 256;
constexpr int held_out_samples = 2048;
constexpr float learning_rate = 0.03F;
constexpr float momentum = 0.9F;

struct Settings {
  int steps = 1000;
  std::string weights_file;
};

Settings read_settings(std::span<char*> words) {
  Settings settings;
  for (size_t i = 0; i < words.size(); i += 2) {
    const std::string_view name = words[i];
    const std::string_view value = i + 1 < words.size() ? words[i + 1] : "";
    const char* end = value.data() + value.size();
    if (name == "--save" && !value.empty()) {
      settings.weights_file = value;
    } else if (name != "--steps" || value.empty() || value.front() == '-' ||
               std::from_chars(value.data(), end, settings.steps) != std::from_chars_result{end}) {
      throw std::invalid_argument(usage);
    }
  }
  return settings;
}

void report_loss(xrun::Communicator& comm, const example::Model& model, int step) {
  std::array<double, 1> total{};
  for (int number = comm.rank(); number < held_out_samples; number += comm.size()) {
    total[0] += model.squared_error(example::make_sample(number));
  }
  comm.allreduce(total);
  if (comm.rank() != 0) return;
  std::printf("step %5d  loss %.6f\n", step, total[0] / held_out_samples);
  std::fflush(stdout);
}

void train(xrun::Communicator& comm, example::Model& model, int steps) {
  std::vector<float> gradient(model.weights.size());
  std::vector<float> velocity(model.weights.size());
  for (int step = 0; step < steps; ++step) {
    if (step % std::max(steps / 10, 1) == 0) report_loss(comm, model, step);
    const uint64_t first = held_out_samples + static_cast<uint64_t>(step) * batch_size;
    std::fill(gradient.begin(), gradient.end(), 0.0F);
    for (int i = comm.rank(); i < batch_size; i += comm.size()) {
      model.add_gradient(example::make_sample(first + i), gradient);
    }
    comm.allreduce(gradient);
    for (size_t i = 0; i < gradient.size(); ++i) {
      velocity[i] = momentum * velocity[i] + gradient[i] / batch_size;
      model.weights[i] -= learning_rate * velocity[i];
    }
  }
  report_loss(comm, model, steps);
}

void save(const example::Model& model, const std::string& path) {
  std::ofstream file(path);
  file.precision(9);
  for (const float weight : model.weights) file << weight << '\n';
  if (!file.flush()) throw std::runtime_error("cannot write " + path);
}

}  // namespace

int main(int argc, char** argv) {
  try {
    if (argc == 2 && std::string_view(argv[1]) == "--help") return std::puts(usage) < 0;
    const Settings settings = read_settings({argv + 1, argv + argc});
    xrun::Communicator comm;
    if (comm.rank() == 0) {
      std::printf("training on %d rank%s, %d node%s\n", comm.size(), comm.size() == 1 ? "" : "s",
                  comm.num_nodes(), comm.num_nodes() == 1 ? "" : "s");
    }
    example::Model model(comm.rank());
    comm.broadcast(model.weights, 0);
    train(comm, model, settings.steps);
    if (comm.rank() == 0 && !settings.weights_file.empty()) save(model, settings.weights_file);
    return 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "train: %s\n", error.what());
    return 1;
  }
}
