// Files for tests to read, and what reading them gives, as text that a test can compare whole.
#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <random>
#include <sstream>
#include <string>

#include "tilewright/detail/format.hpp"
#include "tilewright/io.hpp"

namespace tilewright::test {

// "3x4: 0>1*0.5 2>3*1" is sources by targets, then each edge with its weight. Labels stand for numbers.
inline std::string describe(const EdgeList& graph) {
  const std::vector<int64_t> index = graph.edge_index.to_vector<int64_t>();
  const size_t count = index.size() / 2;
  const auto name = [](std::span<const std::string> labels, int64_t node) {
    return labels.empty() ? std::to_string(node) : labels[node];
  };
  std::string text = detail::format("{}x{}:", graph.num_sources, graph.num_targets);
  for (size_t edge = 0; edge < count; ++edge) {
    text += detail::format(" {}>{}", name(graph.source_labels(), index[edge]),
                           name(graph.target_labels(), index[count + edge]));
    if (graph.edge_weight) {
      std::ostringstream weight;
      weight.precision(15);
      weight << graph.edge_weight->data<double>()[edge];
      text += "*" + weight.str();
    }
  }
  return text;
}

// Gives each test a folder of its own.
class FileTest : public testing::Test {
 protected:
  void SetUp() override {
    std::string name = testing::TempDir() + "tilewright-io-XXXXXX";
    ASSERT_NE(mkdtemp(name.data()), nullptr);
    folder_ = name;
  }

  void TearDown() override { std::filesystem::remove_all(folder_); }

  std::filesystem::path path(std::string_view name) const { return folder_ / name; }

  std::filesystem::path save(std::string_view name, std::string_view bytes) const {
    // Truncating a file makes some file systems wait for the disk.
    std::filesystem::remove(path(name));
    std::ofstream(path(name), std::ios::binary) << bytes;
    return path(name);
  }

  std::string load(std::string_view name) const {
    std::ostringstream bytes;
    bytes << std::ifstream(path(name), std::ios::binary).rdbuf();
    return bytes.str();
  }

  // The message of the file error that `action` throws, without the folder. Empty if it throws none.
  template <class Action>
  std::string error_of(const Action& action) const {
    try {
      action();
    } catch (const Error& error) {
      EXPECT_EQ(error.kind(), ErrorKind::File) << error.what();
      const std::string message = error.what();
      const std::string prefix = path("").string();
      return message.substr(message.starts_with(prefix) ? prefix.size() : 0);
    }
    return "";
  }

  // The graph in a file named "g" that holds `bytes`, or the message that refuses it.
  std::string read(std::string_view bytes, const ReadGraphOptions& options = {}) const {
    std::string graph;
    const std::string error = error_of([&] { graph = describe(read_graph(save("g", bytes), options)); });
    return graph + error;
  }

  std::string relabel(std::string_view bytes) const { return read(bytes, {.relabel = true}); }

 private:
  std::filesystem::path folder_;
};

// TILEWRIGHT_FUZZ_TRIALS makes a fuzzing run longer.
inline int fuzz_trials(int usual) {
  const char* given = std::getenv("TILEWRIGHT_FUZZ_TRIALS");
  return given != nullptr ? std::stoi(given) : usual;
}

// Up to four edits. Each drops some bytes, and puts in a letter, a word, any byte, or another piece of the
// text.
inline std::string mutated(std::string text, std::string_view alphabet, std::mt19937& random) {
  constexpr std::array kWords{"9223372036854775807",  "4294967296", "-1",  "1e999", "nan",
                              "99999999999999999999", "\xff\xfe",   "True"};
  for (size_t edits = 1 + random() % 4; edits > 0; --edits) {
    const size_t at = random() % (text.size() + 1);
    const size_t kind = random() % 8;
    const size_t from = random() % (text.size() + 1);
    const size_t count = random() % 3;
    const std::string added = kind == 0   ? kWords[random() % kWords.size()]
                              : kind == 1 ? std::string(1, static_cast<char>(random()))
                              : kind == 2 ? text.substr(from, random() % 20)
                                          : std::string(count, alphabet[random() % alphabet.size()]);
    text.replace(at, std::array<size_t, 3>{0, added.size(), random() % 8}[random() % 3], added);
  }
  return text;
}

}  // namespace tilewright::test
