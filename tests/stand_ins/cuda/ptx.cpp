#include "ptx.hpp"

#include <bit>
#include <cstdio>
#include <sstream>

#include "support/elements.hpp"

namespace stand_in::ptx {
namespace {

using Word = uint64_t;
using Compute = Word (*)(Word, Word, Word);

enum Slot { always, thread_x, block_x, block_y, first_parameter };

Word low(Word word) { return static_cast<uint32_t>(word); }
float f32(Word word) { return std::bit_cast<float>(static_cast<uint32_t>(word)); }
double f64(Word word) { return std::bit_cast<double>(word); }
// A GPU's arithmetic gives this one NaN.
Word bits(float value) { return std::isnan(value) ? 0x7fffffff : std::bit_cast<uint32_t>(value); }
Word bits(double value) { return std::bit_cast<Word>(value); }

#define COMPUTE(result)                                                                   \
  []([[maybe_unused]] Word a, [[maybe_unused]] Word b, [[maybe_unused]] Word c) -> Word { \
    return result;                                                                        \
  }

Compute operation_named(const std::string& name) {
  static const auto& operations = *new std::map<std::string, Compute>{
      {"ld.param.u32", COMPUTE(low(a))},
      {"ld.param.u64", COMPUTE(a)},
      {"cvta.to.global.u64", COMPUTE(a)},
      {"mov.b16", COMPUTE(a & 0xffff)},
      {"mov.b32", COMPUTE(low(a))},
      {"mov.u32", COMPUTE(low(a))},
      {"mov.b64", COMPUTE(a)},
      {"add.u32", COMPUTE(low(a + b))},
      {"add.u64", COMPUTE(a + b)},
      {"mad.lo.u64", COMPUTE(a * b + c)},
      {"mad.wide.u32", COMPUTE(low(a) * low(b) + c)},
      {"and.b32", COMPUTE(low(a & b))},
      {"shl.b32", COMPUTE(low(a << b))},
      {"shr.u32", COMPUTE(low(a) >> b)},
      {"selp.b32", COMPUTE(low(c != 0 ? a : b))},
      {"setp.lt.u64", COMPUTE(a < b)},
      {"setp.nan.f32", COMPUTE(std::isunordered(f32(a), f32(b)))},
      {"div.rn.f32", COMPUTE(bits(f32(a) / f32(b)))},
      {"div.rn.f64", COMPUTE(bits(f64(a) / f64(b)))},
      {"cvt.u16.u32", COMPUTE(a & 0xffff)},
      {"cvt.u32.u16", COMPUTE(a & 0xffff)},
      {"cvt.u64.u32", COMPUTE(low(a))},
      {"cvt.rn.f32.u32", COMPUTE(bits(static_cast<float>(low(a))))},
      {"cvt.rn.f64.u32", COMPUTE(bits(static_cast<double>(low(a))))},
      {"cvt.f32.f16", COMPUTE(bits(static_cast<float>(elements::f16.decode(a))))},
      {"cvt.rn.f16.f32", COMPUTE(elements::f16.encode(f32(a)))}};
  const auto found = operations.find(name);
  require(found != operations.end(), CUDA_ERROR_INVALID_PTX);
  return found->second;
}

std::vector<std::string> words_of(std::string text) {
  std::replace_if(
      text.begin(), text.end(), [](char letter) { return std::strchr(",[]+()", letter); }, ' ');
  std::istringstream stream(text);
  std::vector<std::string> words;
  for (std::string word; stream >> word;) words.push_back(word);
  return words;
}

class KernelReader {
 public:
  // The words of ".param .u64 name" for each parameter.
  explicit KernelReader(const std::vector<std::string>& parameters) {
    for (const char* name : {"1", "%tid.x", "%ctaid.x", "%ctaid.y"}) slot_of(name);
    for (size_t i = 0; i + 2 < parameters.size(); i += 3) {
      kernel_.parameter_sizes.push_back(parameters[i + 1] == ".u64" ? 8 : 4);
      slot_of(parameters[i + 2]);
    }
  }

  Kernel read(const std::string& body) {
    std::istringstream statements(body);
    for (std::string statement; std::getline(statements, statement, ';');) {
      const std::vector<std::string> words = words_of(statement);
      if (words.empty() || words[0] == "ret") break;
      if (words[0] != ".reg") kernel_.instructions.push_back(instruction_of(words));
    }
    return kernel_;
  }

 private:
  int slot_of(const std::string& name) {
    const auto [entry, is_new] = slots_.emplace(name, slots_.size());
    constexpr Word undefined = 0xcdcdcdcdcdcdcdcd;
    if (is_new)
      kernel_.slots.push_back(isdigit(name[0]) ? std::stoull(name, nullptr, 0) : undefined);
    return entry->second;
  }

  Instruction instruction_of(const std::vector<std::string>& words) {
    Instruction instruction;
    auto word = words.begin();
    if (word->starts_with('@')) instruction.guard = slot_of(word++->substr(1));
    const std::string& name = *word++;
    require(words.end() - word <= std::ssize(instruction.operands), CUDA_ERROR_INVALID_PTX);
    std::transform(word, words.end(), instruction.operands,
                   [this](const std::string& operand) { return slot_of(operand); });
    instruction.stores = name.starts_with("st.global.b");
    if (!instruction.stores && !name.starts_with("ld.global.b")) {
      instruction.compute = operation_named(name);
      return instruction;
    }
    // Both become: the value, the address, the offset.
    require(words.end() - word == 3, CUDA_ERROR_INVALID_PTX);
    int* operands = instruction.operands;
    if (instruction.stores) std::rotate(operands, operands + 2, operands + 3);
    instruction.bytes = std::stoi(name.substr(name.rfind('b') + 1)) / 8;
    return instruction;
  }

  Kernel kernel_;
  std::map<std::string, int> slots_;
};

char* bytes_at(const std::vector<Allocation>& allocations, Word address, size_t size) {
  for (const Allocation& allocation : allocations) {
    const Word offset = address - allocation.address;
    if (offset < allocation.size && size <= allocation.size - offset && address % size == 0)
      return allocation.bytes + offset;
  }
  std::fputs("stand-in CUDA: a kernel used an illegal or misaligned address\n", stderr);
  std::abort();
}

void run_thread(const Kernel& kernel, Word* slots, const std::vector<Allocation>& allocations) {
  for (const Instruction& instruction : kernel.instructions) {
    if (slots[instruction.guard] == 0) continue;
    const int* operands = instruction.operands;
    Word& value = slots[operands[0]];
    if (instruction.compute) {
      value = instruction.compute(slots[operands[1]], slots[operands[2]], slots[operands[3]]);
      continue;
    }
    char* bytes = bytes_at(allocations, slots[operands[1]] + slots[operands[2]], instruction.bytes);
    if (instruction.stores) {
      std::memcpy(bytes, &value, instruction.bytes);
    } else {
      value = 0;
      std::memcpy(&value, bytes, instruction.bytes);
    }
  }
}

}  // namespace

std::map<std::string, Kernel> parse(const std::string& text) {
  std::map<std::string, Kernel> kernels;
  for (size_t at = 0; (at = text.find(".entry", at)) != std::string::npos;) {
    const size_t body = text.find('{', at);
    const size_t end = text.find('}', at);
    require(body < end && end != std::string::npos, CUDA_ERROR_INVALID_PTX);
    const std::vector<std::string> head = words_of(text.substr(at, body - at));
    kernels[head.at(1)] =
        KernelReader({head.begin() + 2, head.end()}).read(text.substr(body + 1, end - body - 1));
    at = end;
  }
  return kernels;
}

std::function<void()> bind(const Kernel& kernel, Grid grid, void** arguments) {
  std::vector<Word> slots = kernel.slots;
  std::vector<Allocation> allocations;
  for (size_t i = 0; i < kernel.parameter_sizes.size(); ++i) {
    Word& value = slots[first_parameter + i] = 0;
    std::memcpy(&value, arguments[i], kernel.parameter_sizes[i]);
    allocations.push_back(allocation_at(value, current_context()->device));
  }
  return [=]() mutable {
    for (slots[block_y] = 0; slots[block_y] < grid.rows; ++slots[block_y]) {
      for (slots[block_x] = 0; slots[block_x] < grid.blocks; ++slots[block_x]) {
        for (slots[thread_x] = 0; slots[thread_x] < grid.threads; ++slots[thread_x])
          run_thread(kernel, slots.data(), allocations);
      }
    }
  };
}

}  // namespace stand_in::ptx
