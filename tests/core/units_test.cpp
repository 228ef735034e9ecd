#include "core/units.hpp"

#include "tests/support/support.hpp"

namespace scalecast::testing {

TEST(Units, SpellingsOfOneBandwidthAgree) {
  for (const char* text : {"10Gbps", "10 Gbit/s", "10Gb/s", "1.25 GB/s", "10gbps", "10 GBPS", "10,000 Mbps", "10GbE",
                           "1250 MBytes/sec", " 1e10 bps "}) {
    EXPECT_DOUBLE_EQ(parse_bandwidth(text).value, 1.25e9) << text;
  }
  EXPECT_DOUBLE_EQ(parse_bandwidth("12.5GiB/s").value, 12.5 * 1024 * 1024 * 1024);
}

TEST(Units, UnclearBandwidthsAreRefusedWithTheCause) {
  EXPECT_THAT(input_error([] { parse_bandwidth("10"); }), HasSubstr("differ by eight"));
  EXPECT_THAT(input_error([] { parse_bandwidth("10gb/s"); }), HasSubstr("bits or bytes"));
  EXPECT_THAT(input_error([] { parse_bandwidth("10GBps"); }), HasSubstr("bits or bytes"));
  EXPECT_THAT(input_error([] { parse_bandwidth("10GB"); }), HasSubstr("not a bandwidth"));
  EXPECT_THAT(input_error([] { parse_bandwidth("1,25 GB/s"); }), HasSubstr("comma"));
}

TEST(Units, CountsSizesAndTimes) {
  EXPECT_EQ(parse_count("25.6M"), 25'600'000);
  EXPECT_EQ(parse_count("8B"), 8'000'000'000);
  EXPECT_EQ(parse_count("010"), 10);
  EXPECT_EQ(parse_count("1_000"), 1000);
  EXPECT_EQ(parse_bytes("25MiB"), Bytes(26'214'400));
  EXPECT_EQ(parse_bytes("4 kB"), Bytes(4000));
  EXPECT_EQ(parse_seconds("1h30m"), Seconds(5400));
  EXPECT_DOUBLE_EQ(parse_seconds("50us").value, 50e-6);
  for (const char* text : {"3x", "1.5", "nan", "inf", "", "1e40"}) {
    EXPECT_NE(input_error([&] { parse_count(text); }), "no error") << text;
  }
  EXPECT_THAT(input_error([] { parse_seconds("72"); }), HasSubstr("unit of time"));
}

TEST(Units, AreShownAsAPersonWouldWriteThem) {
  EXPECT_EQ(show(Bytes(102'228'128)), "102 MB");
  EXPECT_EQ(show(Seconds(0.0386)), "38.6 ms");
  EXPECT_EQ(show(gbps(25)), "25 Gbps");
  EXPECT_EQ(show_number(1234567), "1,234,567");
}

}  // namespace scalecast::testing
