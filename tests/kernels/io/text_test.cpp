// Compression, encodings and line endings, and seeded properties of the graph reader as a whole.
#include <zlib.h>

#include <random>

#include "tests/kernels/io/files.hpp"

namespace tilewright::test {
namespace {

using namespace std::string_literals;
using testing::StartsWith;
using TextFile = FileTest;

std::string gzip(std::string text) {
  z_stream stream{};
  EXPECT_EQ(deflateInit2(&stream, 1, Z_DEFLATED, MAX_WBITS + 16, 8, Z_DEFAULT_STRATEGY), Z_OK);
  std::string packed(deflateBound(&stream, text.size()), '\0');
  stream.next_in = reinterpret_cast<Bytef*>(text.data());
  stream.avail_in = text.size();
  stream.next_out = reinterpret_cast<Bytef*>(packed.data());
  stream.avail_out = packed.size();
  EXPECT_EQ(deflate(&stream, Z_FINISH), Z_STREAM_END);
  packed.resize(stream.total_out);
  deflateEnd(&stream);
  return packed;
}

std::string utf16(const std::u16string& text, bool big_endian = false) {
  std::string bytes;
  for (const char16_t unit : u"\ufeff" + text) {
    bytes += static_cast<char>(big_endian ? unit >> 8 : unit);
    bytes += static_cast<char>(big_endian ? unit : unit >> 8);
  }
  return bytes;
}

TEST_F(TextFile, CountsLinesWhateverTheirEnding) {
  EXPECT_EQ(read("0 1\r1 2\r\n2 3\n3 4"), "5x5: 0>1 1>2 2>3 3>4");
  EXPECT_THAT(read("0 1\r\r\n\n\r1 x"), StartsWith("g:5: "));
}

TEST_F(TextFile, ABlockMayEndAnywhere) {
  // The reader's blocks are 64 KiB.
  for (size_t size = 65520; size < 65540; ++size) {
    EXPECT_THAT(read(std::string(size, '#') + "\r\n10 11\r\n1 x\r\n"), StartsWith("g:3: target 'x'")) << size;
  }
  for (size_t size = 32760; size < 32770; ++size) {
    EXPECT_EQ(relabel(utf16(std::u16string(size, u'#') + u"\n\U0001F600 b\n")), "2x2: \U0001F600>b") << size;
  }
}

TEST_F(TextFile, ReadsByteOrderMarks) {
  EXPECT_EQ(read("\ufeff0 1\n\ufeff1 2\n"), "3x3: 0>1 1>2");
  EXPECT_EQ(relabel(utf16(u"é\t東京\r\n")), "2x2: é>東京");
  EXPECT_EQ(relabel(gzip(utf16(u"é\t東京\r\n", /*big_endian=*/true))), "2x2: é>東京");
}

TEST_F(TextFile, RefusesWhatIsNotText) {
  EXPECT_EQ(read(utf16(u"0 1\n") + "1"), "g: the UTF-16 text is cut short within a character");
  EXPECT_EQ(read(utf16(u"0 1\n\xd800")), "g: the UTF-16 text is cut short within a character");
  EXPECT_EQ(read(utf16(u"0 \xdc00\n")), "g: the UTF-16 text has an unpaired surrogate");
  EXPECT_THAT(read("0 1\n1 2\0\0\0"s), StartsWith("g:2: found a NUL byte"));
  EXPECT_THAT(read("PK\x03\x04"), StartsWith("g: the file is a zip archive"));
  EXPECT_THAT(read(gzip(gzip("0 1\n"))), StartsWith("g: the file is gzipped twice"));
  EXPECT_THAT(read(gzip(std::string(257, '\0') + "ustar")), StartsWith("g: the file is a tar archive"));
  EXPECT_THAT(read(std::string(2 << 20, '1')), StartsWith("g:1: the line is longer than"));
  EXPECT_THAT(read("0 1\n1 2\u00a0\n"), StartsWith("g:2: target '2\\xc2\\xa0' is not a number"));
}

TEST_F(TextFile, NamesAFileThatCannotBeRead) {
  EXPECT_EQ(error_of([&] { read_graph(path("absent")); }), "absent: cannot open: No such file or directory");
  EXPECT_EQ(error_of([&] { read_graph(path(".")); }), ".: cannot read: Is a directory");
}

TEST_F(TextFile, JoinsGzipMembers) {
  EXPECT_EQ(read(gzip("0 1\n1") + gzip("") + gzip("2 3\n") + std::string(9, '\0')), "13x13: 0>1 12>3");
  EXPECT_THAT(read(gzip("0 1\n") + "1 2\n"), StartsWith("g: the gzip data is damaged"));
}

TEST_F(TextFile, RefusesGzipCutAnywhere) {
  const std::string packed = gzip("0 1\n1 2\n");
  for (size_t size = 2; size < packed.size(); ++size) {
    EXPECT_EQ(read(packed.substr(0, size)), "g: the gzip data is cut short") << size;
    EXPECT_EQ(read(packed + packed.substr(0, size - 1)), "g: the gzip data is cut short") << size;
  }
}

TEST_F(TextFile, BlamesDamagedGzipBeforeItsContent) {
  std::string packed = gzip("%%MatrixMarket nonsense" + std::string(200000, '\n'));
  packed[packed.size() - 6] ^= 1;
  EXPECT_EQ(read(packed), "g: the gzip data is damaged: incorrect data check");
}

TEST_F(TextFile, AnEarlyFaultInALargeGzipIsRefusedAtOnce) {
  // A reader that went on to the end would blame the member that is cut short there.
  const std::string rest = gzip(std::string(16 << 20, '\n')) + "\x1f\x8b";
  EXPECT_THAT(read(gzip("0 1\n" + std::string(2 << 20, '1')) + rest), StartsWith("g:2: the line is longer"));
  EXPECT_THAT(read(gzip("%%MatrixMarket nonsense\n") + rest), StartsWith("g:1: expected '%%MatrixMarket"));
  std::string rows = "0 1\n1 x\n";
  for (int row = 0; row < 1000; ++row) rows += "0 1\n";
  EXPECT_THAT(read(gzip(rows) + rest), StartsWith("g:2: target 'x'"));
}

TEST_F(TextFile, RandomGraphsSurviveRandomSpellings) {
  std::mt19937 random(1);
  const auto pick = [&](std::initializer_list<const char*> options) -> std::string {
    return options.begin()[random() % options.size()];
  };
  for (int trial = 0; trial < 300; ++trial) {
    const std::string quote = pick({"", "\""});
    const std::string between =
        std::string(quote).append(pick({" ", "  ", "\t", ",", ", ", ";"})).append(quote);
    const std::string ending = pick({"\n", "\r\n", "\r"});
    const std::string prefix = pick({"", "n"});
    const bool weighted = random() % 2 == 0;
    const bool swapped = random() % 3 == 0;

    std::string text = pick({"", "\ufeff"});
    const auto add_row = [&](const std::string& source, const std::string& target,
                             const std::string& weight) {
      text += detail::format("{0}{1}{2}{3}{4}{0}{5}", quote, swapped ? target : source, between,
                             swapped ? source : target, weighted ? between + weight : "", ending);
      if (random() % 4 == 0) text += pick({"", "# a, b", "%", " \t"}) + ending;
    };
    if (swapped || random() % 2 == 0) add_row(pick({"source", "From"}), pick({"TARGET", "dst"}), "weight");
    std::string expected;
    for (size_t edges = 1 + random() % 130; edges > 0; --edges) {
      const std::string source = prefix + std::to_string(random() % 200);
      const std::string target = prefix + std::to_string(random() % 200);
      const std::string weight = std::to_string(random() % 100) + ".25";
      add_row(source, target, weight);
      expected += detail::format(" {}>{}{}", source, target, weighted ? "*" + weight : "");
    }
    const std::string graph = read(random() % 2 == 0 ? text : gzip(text), {.relabel = !prefix.empty()});
    ASSERT_EQ(graph.substr(graph.find(':') + 1), expected) << text;
  }
}

TEST_F(TextFile, MutatedFilesGiveAValidGraphOrAFileError) {
  const std::string seeds[] = {
      "My graph\nsource,target,weight\n0,1,0.5\n\"2\",3,1e3\n",
      "# to from\nann bob\nbob 7\n",
      ",0,1\n0,5,7\n",
      "% sym\n% 2 3 3\n1 2 {}\n2 3 {'weight': 2}\n",
      "My graph\nh\tr\tt\nAnn Lee\t1\tBo\n",
      "id_1;id_2;w\n1;2;0,5\n",
      "%%MatrixMarket matrix coordinate pattern general\n% note\n2 4 2\n1 4\n2 1\n",
      "\xff\xfe"
      "0\0 \0"
      "1\0\n\0"s,
      gzip("0 1\n1 2\n"),
      "%%MatrixMarket matrix coordinate real symmetric\n3 3 2\n2 1 .5\n3 3 1\n",
  };
  const std::string alphabet = "0129 \t,;\"#%\n\r.-+eax\xff\0"s;
  const std::vector<Column> choices[] = {{}, {}, {}, {0, 1}, {2, 1, 0}, {"source", 1}};
  std::mt19937 random(2);
  for (int trial = 0; trial < fuzz_trials(4000); ++trial) {
    const std::string& seed = seeds[random() % std::size(seeds)];
    const std::string text = mutated(seed, alphabet, random);
    SCOPED_TRACE(text);
    const std::string error = error_of([&] {
      const EdgeList graph = read_graph(save("g", text), {.relabel = trial % 2 == 0,
                                                          .columns = choices[trial / 2 % std::size(choices)],
                                                          .undirected = trial % 7 == 0,
                                                          .bipartite = trial % 7 == 1});
      for (const int end : {0, 1}) {
        for (const int64_t node : graph.edge_index.select(0, end).to_vector<int64_t>()) {
          ASSERT_TRUE(node >= 0 && node < (end == 0 ? graph.num_sources : graph.num_targets));
        }
      }
    });
    ASSERT_TRUE(error.empty() || error.starts_with("g:")) << error;
  }
}

}  // namespace
}  // namespace tilewright::test
