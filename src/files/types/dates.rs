//! Dates and timestamps, as programs and people write them.

use arrow::compute::kernels::cast_utils::string_to_datetime;
use arrow::datatypes::{DataType, TimeUnit};
use chrono::{Datelike, Month, NaiveDate, NaiveTime, Timelike, Utc};

use crate::files::options::DateOrder;

const TIME_FORMATS: [&str; 4] = ["%H:%M:%S%.f", "%H:%M", "%I:%M:%S%.f %p", "%I:%M %p"];
const ORDERS: [DateOrder; 3] = [DateOrder::Dmy, DateOrder::Mdy, DateOrder::Ymd];

/// The year of a date or timestamp in the form that Arrow parses.
#[inline]
fn iso_year(text: &str) -> Option<i32> {
    let &[y0, y1, y2, y3, b'-', m0, m1, b'-', d0, d1, ref time @ ..] = text.as_bytes() else {
        return None;
    };
    if !time.is_empty() {
        let has_colons = time.get(3) == Some(&b':') && time.get(6) == Some(&b':');
        return has_colons.then(|| Some(string_to_datetime(&Utc, text).ok()?.year()))?;
    }
    let pair = |high: u8, low: u8| {
        (high.is_ascii_digit() && low.is_ascii_digit())
            .then(|| u32::from((high - b'0') * 10 + (low - b'0')))
    };
    let year = (pair(y0, y1)? * 100 + pair(y2, y3)?) as i32;
    NaiveDate::from_ymd_opt(year, pair(m0, m1)?, pair(d0, d1)?).map(|_| year)
}

/// `text` in the form that Arrow parses, if it is a date or timestamp in that order.
pub fn normalize(text: &str, order: DateOrder) -> Option<String> {
    if iso_year(text).is_some() {
        return Some(text.into());
    }
    let (date, time) = split_time(text)?;
    let date = parse_date(date, order)?;
    Some(time.map_or_else(|| date.to_string(), |time| format!("{date}T{time}")))
}

pub fn starts_with_month(text: &str) -> bool {
    text.get(..3).is_some_and(|start| start.parse::<Month>().is_ok())
}

fn split_time(text: &str) -> Option<(&str, Option<NaiveTime>)> {
    let Some(colon) = text.find(':') else { return Some((text, None)) };
    let (date, time) = text.split_at(text[..colon].rfind([' ', 'T'])?);
    let parse = |format| NaiveTime::parse_from_str(&time[1..], format).ok();
    Some((date, Some(TIME_FORMATS.into_iter().find_map(parse)?)))
}

/// `order` matters only where the form leaves it open.
fn parse_date(text: &str, order: DateOrder) -> Option<NaiveDate> {
    let mut words = text.split(['-', '/', '.', ' ', ',']).filter(|word| !word.is_empty());
    let ([a, b, c], None) = ([words.next()?, words.next()?, words.next()?], words.next()) else {
        return None;
    };
    let named = |word: &str| word.parse::<Month>().ok().map(|month| month.number_from_month());
    let has = |separator| text.matches(separator).count() == 2;
    let is_padded = b.len() == 2 && c.len() >= 2 && a.len() >= 2;
    let order = if named(a).is_some() {
        DateOrder::Mdy
    } else if named(b).is_some() {
        if a.len() == 4 { DateOrder::Ymd } else { DateOrder::Dmy }
    } else if !(has('/') || (has('-') || has('.')) && (is_padded || c.len() == 4)) {
        // Such as the version 1.2.10.
        return None;
    } else if a.len() == 4 {
        DateOrder::Ymd
    } else {
        order
    };
    let (year, month, day) = match order {
        DateOrder::Dmy => (c, b, a),
        DateOrder::Mdy => (c, a, b),
        DateOrder::Ymd => (a, b, c),
    };
    let year = match (year.len(), year.parse().ok()?) {
        (2, year @ 0..69) => 2000 + year,
        (2, year) => 1900 + year,
        (4, year @ (1600..2300 | 9999)) => year,
        _ => return None,
    };
    let small = |word: &str| word.parse().ok().filter(|_| word.len() <= 2);
    NaiveDate::from_ymd_opt(year, named(month).or_else(|| small(month))?, small(day)?)
}

#[derive(Clone, Default)]
pub struct DateStats {
    /// The most digits in a second's fraction, if any value has a time.
    decimals: Option<usize>,
    has_far_year: bool,
    /// Arrow would not parse some as they stand.
    pub needs_normalizing: bool,
    /// For each order, whether some value is no date in it.
    is_ruled_out: [bool; 3],
    /// An unusual order is taken only if asked for: month first for `01.02.2024`, or year first for
    /// `31/01/24`.
    is_unusual: [bool; 3],
    /// Whether two orders give some value different dates.
    differ: [[bool; 3]; 3],
}

impl DateStats {
    #[inline]
    pub fn add_normal(&mut self, text: &str) -> bool {
        let Some(year) = iso_year(text) else { return false };
        let decimals = text.as_bytes().get(19..).map(|rest| match rest {
            [b'.', rest @ ..] => rest.iter().take_while(|byte| byte.is_ascii_digit()).count(),
            _ => 0,
        });
        self.widen(year, decimals);
        true
    }

    pub fn add(&mut self, text: &str) -> bool {
        let Some((date, time)) = split_time(text) else { return false };
        let dates = ORDERS.map(|order| parse_date(date, order));
        let Some(year) = dates.iter().flatten().next().map(Datelike::year) else { return false };
        let is_exact = |time: NaiveTime, decimals| {
            time.nanosecond().is_multiple_of(10u32.pow(9 - decimals as u32))
        };
        self.widen(year, time.and_then(|time| (0..=9).find(|&digits| is_exact(time, digits))));
        self.needs_normalizing = true;
        let [dmy, mdy, ymd] = dates;
        let has_dotted_year = date.rsplit_once('.').is_some_and(|(_, year)| year.len() == 4);
        self.is_unusual[DateOrder::Mdy as usize] |= has_dotted_year && mdy != dmy;
        self.is_unusual[DateOrder::Ymd as usize] |= date.contains('/') && ymd != dmy;
        for (order, date) in dates.iter().enumerate() {
            self.is_ruled_out[order] |= date.is_none();
            self.differ[order].iter_mut().zip(&dates).for_each(|(d, other)| *d |= date != other);
        }
        true
    }

    fn widen(&mut self, year: i32, decimals: Option<usize>) {
        self.decimals = self.decimals.max(decimals);
        self.has_far_year |= !(1678..2262).contains(&year);
    }

    pub fn merge(&mut self, other: &Self) {
        let either = |flags: &mut [bool], others: &[bool]| {
            flags.iter_mut().zip(others).for_each(|(flag, other)| *flag |= other);
        };
        self.decimals = self.decimals.max(other.decimals);
        self.has_far_year |= other.has_far_year;
        self.needs_normalizing |= other.needs_normalizing;
        either(&mut self.is_ruled_out, &other.is_ruled_out);
        either(&mut self.is_unusual, &other.is_unusual);
        either(self.differ.as_flattened_mut(), other.differ.as_flattened());
    }

    pub fn fit_some_order(&self) -> bool {
        self.is_ruled_out.contains(&false)
    }

    /// The usual orders that fit every value, less any that gives the same dates as the first.
    pub fn orders(&self, preferred: Option<DateOrder>) -> Vec<DateOrder> {
        let fits = |&order: &DateOrder| !self.is_ruled_out[order as usize];
        if let Some(order) = preferred.filter(fits) {
            return vec![order];
        }
        let is_usual = |&order: &DateOrder| !self.is_unusual[order as usize];
        let mut orders: Vec<_> = ORDERS.into_iter().filter(fits).filter(is_usual).collect();
        if let Some(&first) = orders.first() {
            orders.retain(|&order| order == first || self.differ[first as usize][order as usize]);
        }
        orders
    }

    /// The type is text where no timestamp holds them exactly.
    pub fn data_type(&self) -> DataType {
        let unit = match self.decimals {
            None => return DataType::Date32,
            Some(0) => TimeUnit::Second,
            Some(1..=3) => TimeUnit::Millisecond,
            Some(4..=6) => TimeUnit::Microsecond,
            Some(7..=9) if !self.has_far_year => TimeUnit::Nanosecond,
            Some(_) => return DataType::Utf8,
        };
        DataType::Timestamp(unit, None)
    }
}
