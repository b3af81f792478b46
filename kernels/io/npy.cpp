// NumPy's .npy format: a signature, a version, a Python dictionary that describes the array, and its bytes.
#include <algorithm>
#include <bit>
#include <charconv>
#include <cstring>
#include <set>

#include "kernels/io/file.hpp"
#include "tilewright/detail/write_file.hpp"
#include "tilewright/io.hpp"

namespace tilewright {
namespace detail::io {
namespace {

constexpr std::string_view kSignature = "\x93NUMPY";
constexpr char kNativeOrder = std::endian::native == std::endian::little ? '<' : '>';

constexpr DType kStorable[] = {DType::Bool, DType::I8,  DType::I16, DType::I32, DType::I64, DType::U8,
                               DType::U16,  DType::U32, DType::U64, DType::F16, DType::F32, DType::F64};

// NumPy's kind and size in bytes: "f4".
std::string type_code(DType dtype) {
  const char kind = dtype == DType::Bool       ? 'b'
                    : is_floating(dtype)       ? 'f'
                    : is_signed_integer(dtype) ? 'i'
                                               : 'u';
  return format("{}{}", kind, size_of(dtype));
}

std::string_view describe_kind(std::string_view code) {
  if (code.starts_with('c')) return "complex numbers";
  if (code.starts_with('O')) return "pickled Python objects";
  if (code.find_first_of("SU") == 0) return "strings";
  if (code.find_first_of("Mm") == 0) return "dates or times";
  return code.starts_with('V') ? "raw bytes" : "elements";
}

struct Header {
  DType dtype = DType::Bool;
  bool swapped = false;  // the bytes are not in this machine's order
  bool fortran_order = false;
  Shape shape;
};

// Reads {'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), }, with its keys in any order.
class HeaderParser {
 public:
  HeaderParser(std::string_view text, const Place& place) : rest_(text), place_(place) {}

  Header parse() {
    std::set<std::string_view> missing{"descr", "fortran_order", "shape"};
    expect("{");
    parse_items("}", [&] {
      const std::string_view key = parse_string();
      if (missing.erase(key) == 0) place_.fail("the header has an unknown or repeated key {}", excerpt(key));
      expect(":");
      if (key == "descr") parse_type();
      if (key == "fortran_order") header_.fortran_order = parse_bool();
      if (key == "shape") parse_shape();
    });
    skip_space();
    if (!rest_.empty()) fail_expecting("its end");
    if (!missing.empty()) place_.fail("the header lacks '{}'", *missing.begin());
    return header_;
  }

 private:
  void parse_type() {
    if (take("[")) place_.fail("structured arrays are not supported; save each field on its own");
    const std::string_view descr = parse_string();
    const bool has_order = descr.find_first_of("<>|=") == 0;
    const std::string_view code = descr.substr(has_order ? 1 : 0);
    const DType* found = std::ranges::find(kStorable, code, type_code);
    if (found == std::end(kStorable)) {
      place_.fail("{} of type {} are not supported: expected bool, an integer, float16, float32 or float64",
                  describe_kind(code), excerpt(descr));
    }
    header_.dtype = *found;
    header_.swapped = descr.starts_with(kNativeOrder == '<' ? '>' : '<');
  }

  void parse_shape() {
    expect("(");
    parse_items(")", [&] {
      int64_t size = 0;
      const auto [stop, error] = std::from_chars(rest_.data(), rest_.data() + rest_.size(), size);
      if (error != std::errc{} || size < 0) fail_expecting("a size from 0 to 2^63 - 1");
      rest_.remove_prefix(stop - rest_.data());
      take("L");  // Python 2 marks its long integers
      if (header_.shape.size() == kMaxRank) place_.fail("the array has more than {} dimensions", kMaxRank);
      header_.shape.push_back(size);
    });
  }

  bool parse_bool() {
    if (take("True")) return true;
    if (!take("False")) fail_expecting("True or False");
    return false;
  }

  std::string_view parse_string() {
    const size_t close =
        rest_.find_first_of("'\"") == 0 ? rest_.find(rest_.front(), 1) : std::string_view::npos;
    if (close == std::string_view::npos) fail_expecting("a string");
    const std::string_view text = rest_.substr(1, close - 1);
    rest_.remove_prefix(close + 1);
    return text;
  }

  // Items up to `close`, with commas between them and perhaps one after.
  template <class ParseItem>
  void parse_items(std::string_view close, const ParseItem& parse_item) {
    while (!take(close)) {
      parse_item();
      if (!take(",")) return expect(close);
    }
  }

  void skip_space() { rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t\r\n"), rest_.size())); }

  // Skips the space on both sides.
  bool take(std::string_view token) {
    skip_space();
    if (!rest_.starts_with(token)) return false;
    rest_.remove_prefix(token.size());
    skip_space();
    return true;
  }

  void expect(std::string_view token) {
    if (!take(token)) fail_expecting(excerpt(token));
  }

  [[noreturn]] void fail_expecting(std::string_view what) const {
    place_.fail("the header is damaged: expected {} at {}", what, excerpt(rest_));
  }

  std::string_view rest_;
  Place place_;
  Header header_;
};

Header read_header(InputFile& file) {
  const Place place = file.place();
  const std::string signature = file.read_up_to(kSignature.size());
  if (signature.starts_with("PK")) place.fail("the file is an .npz or zip archive; unpack its .npy files");
  if (signature.starts_with("\x1f\x8b")) place.fail("the file is gzipped; unpack it");
  if (signature.empty()) place.fail("the file is empty");
  if (signature != kSignature) place.fail("not a .npy file: it starts with {}", excerpt(signature));

  const auto read_exactly = [&](uint64_t size) {
    std::string bytes = file.read_up_to(size);
    if (bytes.size() < size) place.fail("the file ends within its header");
    return bytes;
  };
  const auto read_little_endian = [&](int size) {
    const std::string bytes = read_exactly(size);
    uint64_t value = 0;
    for (int i = size - 1; i >= 0; --i) value = value << 8 | static_cast<uint8_t>(bytes[i]);
    return value;
  };
  const uint64_t major = read_little_endian(1);
  const uint64_t minor = read_little_endian(1);
  if (major < 1 || major > 3 || minor != 0)
    place.fail("version {}.{} of the .npy format is not supported: expected 1.0, 2.0 or 3.0", major, minor);
  const std::string text = read_exactly(read_little_endian(major == 1 ? 2 : 4));
  return HeaderParser(text, place).parse();
}

uint64_t declared_bytes(const Header& header, const Place& place) {
  int64_t bytes = size_of(header.dtype);
  for (const int64_t size : header.shape) {
    // Like NumPy, this refuses an empty array whose other sizes overflow.
    if (__builtin_mul_overflow(bytes, std::max<int64_t>(size, 1), &bytes)) {
      place.fail("the header declares {} of shape {}, which is more than 2^63 bytes", header.dtype,
                 header.shape);
    }
  }
  return header.shape.product() == 0 ? 0 : bytes;
}

// The elements as they are stored. Nothing is allocated for bytes that the file does not hold.
Tensor read_elements(InputFile& file, const Header& header) {
  const uint64_t bytes = declared_bytes(header, file.place());
  const auto expect_all = [&](uint64_t present) {
    if (present == bytes) return;
    file.place().fail("the header declares {} of shape {}, which is {} bytes, but {}", header.dtype,
                      header.shape, bytes,
                      present < bytes ? format("the file ends after {}", present) : "more follow");
  };
  const std::optional<uint64_t> remaining = file.remaining();
  const std::string piped = remaining ? "" : file.read_up_to(bytes + 1);
  expect_all(remaining.value_or(piped.size()));

  Tensor elements = Tensor::empty(header.dtype, header.shape);
  auto* data = static_cast<char*>(elements.data());
  expect_all(remaining ? file.read(data, bytes) : piped.copy(data, bytes));
  return elements;
}

void make_native(const Tensor& elements, bool swapped) {
  const int width = size_of(elements.dtype());
  const std::span bytes(static_cast<uint8_t*>(elements.data()), elements.numel() * width);
  if (elements.dtype() == DType::Bool) {
    // NumPy takes any byte but 0 as true. C++ allows only 1.
    for (uint8_t& byte : bytes) byte = byte != 0 ? 1 : 0;
  } else if (swapped) {
    for (size_t at = 0; at < bytes.size(); at += width) std::ranges::reverse(bytes.subspan(at, width));
  }
}

Tensor from_column_major(const Tensor& stored) {
  Shape strides;
  int64_t stride = 1;
  for (const int64_t size : stored.shape()) {
    strides.push_back(stride);
    stride *= size;
  }
  Tensor result = Tensor::empty(stored.dtype(), stored.shape());
  Tensor::wrap(stored.data(), stored.dtype(), stored.shape(), strides, stored.device())
      .copy_to_host(result.data());
  return result;
}

// In version 1.0, whose 16-bit length is ample for kMaxRank sizes.
std::string header_for(const Tensor& tensor) {
  constexpr size_t kAlignment = 64;  // of the elements, so that the file can be mapped
  constexpr size_t kPrefixSize = kSignature.size() + 4;
  std::string text = format("{'descr': '{}{}', 'fortran_order': False, 'shape': ({}{}), }",
                            size_of(tensor.dtype()) == 1 ? '|' : kNativeOrder, type_code(tensor.dtype()),
                            join(tensor.shape()), tensor.rank() == 1 ? "," : "");
  text.append(kAlignment - 1 - (kPrefixSize + text.size()) % kAlignment, ' ').push_back('\n');
  const char version_and_length[] = {1, 0, static_cast<char>(text.size() % 256),
                                     static_cast<char>(text.size() / 256)};
  return std::string(kSignature).append(version_and_length, sizeof version_and_length).append(text);
}

}  // namespace
}  // namespace detail::io

Tensor read_npy(const std::filesystem::path& path) {
  using namespace detail::io;
  InputFile file(path);
  const Header header = read_header(file);
  const Tensor stored = read_elements(file, header);
  make_native(stored, header.swapped);
  return header.fortran_order ? from_column_major(stored) : stored;
}

void write_npy(const std::filesystem::path& path, const Tensor& tensor) {
  using namespace detail::io;
  if (tensor.dtype() == DType::BF16 || detail::is_fp8(tensor.dtype()))
    Place{&path}.fail("the .npy format has no {}; convert the tensor to f32", tensor.dtype());
  // Copied before the file is opened, since waiting for the device may throw.
  const Tensor host = Tensor::empty(tensor.dtype(), tensor.shape());
  tensor.copy_to_host(host.data());
  const auto bytes = static_cast<size_t>(host.numel() * size_of(host.dtype()));
  detail::write_file(path, {header_for(host), {static_cast<const char*>(host.data()), bytes}});
}

}  // namespace tilewright
