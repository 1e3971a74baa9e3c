//! Month names as syslog, dmesg and journalctl abbreviate them in each language, and English in full.

use std::collections::HashMap;
use std::sync::LazyLock;

macro_rules! abbreviations {
    ($($locale:ident)*) => { [$(pure_rust_locales::$locale::LC_TIME::ABMON),*] };
}

/// `None` for a name that means different months in different languages.
static MONTHS: LazyLock<HashMap<String, Option<i8>>> = LazyLock::new(|| {
    let languages = abbreviations!(
        en_US af_ZA ar_EG ar_SA be_BY bg_BG bn_BD ca_ES cs_CZ da_DK de_AT de_DE el_GR es_ES et_EE
        eu_ES fa_IR fi_FI fr_CA fr_FR gl_ES he_IL hi_IN hr_HR hu_HU id_ID is_IS it_IT kk_KZ lt_LT
        lv_LV mk_MK ms_MY nb_NO nl_NL pl_PL pt_BR pt_PT ro_RO ru_RU sk_SK sl_SI sr_RS sv_SE th_TH
        tr_TR uk_UA
    );
    let languages = [&languages[..], &[pure_rust_locales::en_US::LC_TIME::MON]].concat();
    let mut months = HashMap::new();
    for (month, name) in languages.iter().flat_map(|names| (1..).zip(*names)) {
        let last_word = name.split_whitespace().last().unwrap_or(name);
        let known = months.entry(plain(last_word)).or_insert(Some(month));
        *known = known.filter(|known| *known == month);
    }
    months
});

fn plain(name: &str) -> String {
    name.trim_end_matches('.').to_lowercase()
}

pub fn month_number(name: &str) -> Option<i8> {
    // Chinese, Japanese and Korean number their months.
    let number = name.trim_end_matches(['月', '월']).parse().ok();
    number.or_else(|| *MONTHS.get(&plain(name))?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_other_language_makes_an_english_month_ambiguous() {
        for (month, name) in (1..).zip(pure_rust_locales::en_US::LC_TIME::ABMON) {
            assert_eq!(month_number(name), Some(month), "{name}");
        }
    }

    #[test]
    fn a_name_that_two_languages_use_differently_is_not_guessed() {
        assert_eq!(month_number("paź"), Some(10));
        // November in Polish, October in Croatian.
        assert_eq!(month_number("lis"), None);
    }
}
