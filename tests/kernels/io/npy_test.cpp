// The .npy format, and what writing does to the file that was there.
#include <fcntl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <csignal>
#include <random>

#include "tests/kernels/io/files.hpp"

namespace tilewright::test {
namespace {

namespace fs = std::filesystem;
using namespace std::string_literals;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::StartsWith;

std::string npy(const std::string& header, const std::string& data, char version = 1) {
  std::string length(version == 1 ? 2 : 4, '\0');
  length[0] = static_cast<char>(header.size());
  return "\x93NUMPY"s + version + '\0' + length + header + data;
}

std::string header(const std::string& descr, const std::string& shape, const std::string& fortran = "False") {
  return "{'descr': " + descr + ", 'fortran_order': " + fortran + ", 'shape': " + shape + ", }";
}

Tensor small() { return Tensor::from<int16_t>({1, 2, 3}, {3}); }

// What numpy.save writes for small().
std::string small_file() {
  return npy(header("'<i2'", "(3,)") + std::string(60, ' ') + "\n", "\1\0\2\0\3\0"s);
}

class NpyFile : public FileTest {
 protected:
  Tensor parse(const std::string& bytes) const { return read_npy(save("a", bytes)); }

  std::string refusal(const std::string& bytes) const {
    return error_of([&] { parse(bytes); });
  }

  auto files_in_folder() const { return std::distance(fs::directory_iterator(path("")), {}); }
};

TEST_F(NpyFile, WritesWhatNumPyWrites) {
  write_npy(path("a"), small());
  EXPECT_EQ(load("a"), small_file());
}

TEST_F(NpyFile, EveryTypeAndRankSurvives) {
  for (const DType dtype : {DType::Bool, DType::I8, DType::I16, DType::I32, DType::I64, DType::U8, DType::U16,
                            DType::U32, DType::U64, DType::F16, DType::F32, DType::F64}) {
    for (const Shape& shape : {Shape(), Shape(0), Shape(2, 0, 3), Shape(1, 2, 1, 2, 1, 2, 1, 3)}) {
      const Tensor tensor = Tensor::empty(dtype, shape);
      const std::span bytes(static_cast<uint8_t*>(tensor.data()), tensor.numel() * size_of(dtype));
      for (size_t i = 0; i < bytes.size(); ++i) bytes[i] = (i + 1) % (dtype == DType::Bool ? 2 : 251);
      write_npy(path("a"), tensor);
      const Tensor back = read_npy(path("a"));
      ASSERT_EQ(back.dtype(), dtype);
      ASSERT_EQ(back.shape(), shape);
      EXPECT_TRUE(std::equal(bytes.begin(), bytes.end(), static_cast<uint8_t*>(back.data())));
    }
  }
}

TEST_F(NpyFile, WritesViewsOnAnyDevice) {
  write_npy(path("a"),
            Tensor::from<float>({1, 2, 3, 4, 5, 6}, {2, 3}, Device::interpreter()).transpose(0, 1));
  EXPECT_THAT(read_npy(path("a")).to_vector<float>(), ElementsAre(1, 4, 2, 5, 3, 6));
}

TEST_F(NpyFile, ReadsEveryVersionAndOrder) {
  for (const char version : {'\1', '\2', '\3'}) {
    EXPECT_THAT(parse(npy(header("'>i2'", "(2,)"), "\1\2\xff\xfe", version)).to_vector<int16_t>(),
                ElementsAre(258, -2));
  }
  const Tensor fortran = parse(npy(header("'|u1'", "(2, 3)", "True"), "\1\4\2\5\3\6"));
  EXPECT_TRUE(fortran.is_contiguous());
  EXPECT_THAT(fortran.to_vector<uint8_t>(), ElementsAre(1, 2, 3, 4, 5, 6));
  const Tensor flags = parse(npy(R"({"shape":(2L,),"fortran_order":False,"descr":"|b1"})", "\0\7"s));
  EXPECT_EQ(std::string_view(static_cast<const char*>(flags.data()), 2), "\0\1"s);
}

TEST_F(NpyFile, RefusesOtherTypesByName) {
  EXPECT_THAT(refusal(npy(header("'<c8'", "()"), "")), StartsWith("a: complex numbers of type '<c8'"));
  EXPECT_THAT(refusal(npy(header("'|O'", "()"), "")), StartsWith("a: pickled Python objects"));
  EXPECT_THAT(refusal(npy(header("'<U3'", "()"), "")), StartsWith("a: strings"));
  EXPECT_THAT(refusal(npy(header("'<f16'", "()"), "")), StartsWith("a: elements of type '<f16'"));
  EXPECT_THAT(refusal(npy(header("[('x', '<f4')]", "()"), "")), StartsWith("a: structured arrays"));
  EXPECT_THAT(refusal("PK\3\4"), StartsWith("a: the file is an .npz"));
  EXPECT_THAT(refusal("1,2,3,4\n"), StartsWith("a: not a .npy file"));
  EXPECT_THAT(refusal(npy("", "", 4)), StartsWith("a: version 4.0"));
  EXPECT_THAT(error_of([&] { write_npy(path("b"), Tensor::zeros<bf16>({2})); }), HasSubstr("has no bf16"));
  EXPECT_FALSE(fs::exists(path("b")));
}

TEST_F(NpyFile, RefusesAHeaderThatLies) {
  EXPECT_EQ(
      refusal(npy(header("'<f8'", "(1000000000000000,)"), "abc")),
      "a: the header declares f64 of shape [1000000000000000], which is 8000000000000000 bytes, but the "
      "file ends after 3");
  EXPECT_THAT(refusal(small_file() + "x"), HasSubstr("6 bytes, but more follow"));
  EXPECT_THAT(refusal(npy(header("'<f8'", "(4294967296, 4294967296)"), "")),
              HasSubstr("more than 2^63 bytes"));
  EXPECT_THAT(refusal(npy(header("'<f8'", "(-1,)"), "")), HasSubstr("expected a size"));
  EXPECT_THAT(refusal(npy(header("'<f8'", "(1,1,1,1,1,1,1,1,1)"), "")), HasSubstr("more than 8 dimensions"));
  EXPECT_EQ(refusal(npy("{'descr': '<f8', 'shape': ()}", "")), "a: the header lacks 'fortran_order'");
  EXPECT_EQ(refusal("\x93NUMPY\2\0\xff\xff\xff\xff{"s), "a: the file ends within its header");
  for (size_t size = 0; size < small_file().size(); ++size) {
    EXPECT_THAT(refusal(small_file().substr(0, size)), StartsWith("a: ")) << size;
  }
}

TEST_F(NpyFile, AMutatedHeaderGivesTheSameBytesOrAFileError) {
  const std::string alphabet = "019(),:'\"{}<>-Lfiub \0"s;
  std::mt19937 random(3);
  for (int trial = 0; trial < 2000; ++trial) {
    std::string bytes = small_file();
    const size_t at = random() % 70;
    bytes[at] = alphabet[random() % alphabet.size()];
    error_of([&] {
      const Tensor tensor = parse(bytes);
      EXPECT_EQ(tensor.numel() * size_of(tensor.dtype()), 6) << bytes;
    });
  }
}

TEST_F(NpyFile, AMutatedFileGivesNoMoreThanItHoldsOrAFileError) {
  std::mt19937 random(4);
  for (int trial = 0; trial < fuzz_trials(3000); ++trial) {
    const std::string bytes = mutated(small_file(), "019(),:'{}<>-Lfiub ", random);
    const std::string error = error_of([&] {
      const Tensor tensor = parse(bytes);
      EXPECT_LT(tensor.numel() * size_of(tensor.dtype()), bytes.size()) << bytes;
    });
    ASSERT_TRUE(error.empty() || error.starts_with("a")) << error;
  }
}

TEST_F(NpyFile, AFailedWriteLeavesTheOldFile) {
  save("a", "old");
  rlimit before{};
  ASSERT_EQ(getrlimit(RLIMIT_FSIZE, &before), 0);
  const rlimit tight{1000, before.rlim_max};
  const auto handler = std::signal(SIGXFSZ, SIG_IGN);
  ASSERT_EQ(setrlimit(RLIMIT_FSIZE, &tight), 0);
  const std::string error = error_of([&] { write_npy(path("a"), Tensor::zeros<float>({1000})); });
  setrlimit(RLIMIT_FSIZE, &before);
  std::signal(SIGXFSZ, handler);

  EXPECT_EQ(error, "a: cannot write: File too large");
  EXPECT_EQ(load("a"), "old");
  EXPECT_EQ(files_in_folder(), 1);
}

TEST_F(NpyFile, NamesATargetThatCannotBeWritten) {
  EXPECT_EQ(error_of([&] { write_npy(path("no/a"), small()); }),
            "no/a: cannot write: No such file or directory");
  EXPECT_EQ(error_of([&] { write_npy(path("."), small()); }), ".: cannot write: Is a directory");
  fs::create_symlink("loop", path("loop"));
  EXPECT_THAT(error_of([&] { write_npy(path("loop"), small()); }),
              StartsWith("loop: cannot write: Too many"));
}

TEST_F(NpyFile, TakesTheLongestName) {
  const std::string name(255, 'a');
  write_npy(path(name), small());
  EXPECT_EQ(load(name), small_file());
}

TEST_F(NpyFile, KeepsLinksAndPermissions) {
  fs::create_symlink("a", path("link"));
  write_npy(path("link"), Tensor::zeros<float>({1}));
  const fs::perms mode = fs::perms::owner_read | fs::perms::owner_write | fs::perms::group_write;
  fs::permissions(path("a"), mode);
  write_npy(path("link"), small());
  EXPECT_TRUE(fs::is_symlink(path("link")));
  EXPECT_EQ(load("a"), small_file());
  EXPECT_EQ(fs::status(path("a")).permissions(), mode);
  EXPECT_EQ(files_in_folder(), 2);
}

TEST_F(NpyFile, WritesIntoANamedPipe) {
  ASSERT_EQ(mkfifo(path("pipe").c_str(), 0600), 0);
  const int reader = open(path("pipe").c_str(), O_RDONLY | O_NONBLOCK);
  write_npy(path("pipe"), small());
  std::string bytes(1000, '\0');
  bytes.resize(std::max<ssize_t>(::read(reader, bytes.data(), bytes.size()), 0));
  close(reader);
  EXPECT_EQ(bytes, small_file());
  EXPECT_TRUE(fs::is_fifo(path("pipe")));
}

TEST_F(NpyFile, PassesThroughDescriptors) {
  int ends[2];
  ASSERT_EQ(pipe(ends), 0);
  write_npy(detail::format("/dev/fd/{}", ends[1]), small());
  close(ends[1]);
  EXPECT_THAT(read_npy(detail::format("/dev/fd/{}", ends[0])).to_vector<int16_t>(), ElementsAre(1, 2, 3));
  close(ends[0]);

  // As with `program >> log` writing to /dev/stdout.
  const int log = open(save("log", "before").c_str(), O_WRONLY | O_APPEND);
  write_npy(detail::format("/dev/fd/{}", log), small());
  close(log);
  EXPECT_EQ(load("log"), "before" + small_file());
}

}  // namespace
}  // namespace tilewright::test
